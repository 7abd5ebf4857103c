"""Templates, escaping and geometry. This room knows nothing of models."""
