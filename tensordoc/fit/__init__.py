"""Whether an adapter fits a base model, told from the names and shapes of the two."""
