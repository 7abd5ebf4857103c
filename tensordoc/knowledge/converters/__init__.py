"""What llama.cpp's converter does to each architecture. An architecture's row names its converter."""
