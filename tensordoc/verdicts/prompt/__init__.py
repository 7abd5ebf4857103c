"""A chat template rendered for a sample conversation: the only code that runs anything from a model."""
