"""A Report, and everything that it shows."""
