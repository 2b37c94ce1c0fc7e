"""Text that a spreadsheet would run. The patterns suit both Python's `re` and Arrow's."""

# Text that only has apostrophes before a formula gets one more too, so that taking one off is always right.
FORMULA = r"(?s)^'*[ \t\r\n]*(?:=|[+@-].*(?:[A-Za-z][\w.]*\s*\(|[|!]))"
