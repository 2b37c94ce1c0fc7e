"""Sources and transforms that are users' Python code."""
