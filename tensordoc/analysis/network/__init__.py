"""A model is a tree of modules, and their names tell where each stands in the flow of data."""
