"""Text that a spreadsheet would run. The patterns suit both Python's `re` and Arrow's."""

import re

# Text that only has apostrophes before a formula gets one more too, so that taking one off is always right.
FORMULA = r"(?s)^'*[ \t\r\n]*(?:=|[+@-].*(?:[A-Za-z][\w.]*\s*\(|[|!]))"


def harmless(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    >>> print(*map(harmless, ["=1+1", "@SUM(A1)", "+49 (30) 1234", "@handle"]))
    '=1+1 '@SUM(A1) +49 (30) 1234 @handle
    """
    return "'" + text if re.match(FORMULA, text) else text
