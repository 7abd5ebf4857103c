"""Which programs and libraries are known to load a file."""
