"""A model as a graph: which of its layers reads which, as far as names, shapes and settings tell."""
