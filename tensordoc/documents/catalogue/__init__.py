"""The catalogue: one row for each model in some folders."""
