"""Stage, compare, write and account."""
