"""The table of options, as Python sees it."""
