"""The only code that reads weights."""
