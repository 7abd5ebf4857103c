"""The command line: the only code that prints, writes files or exits."""
