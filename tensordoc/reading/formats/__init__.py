"""The file formats: bytes in, one Header a file out."""
