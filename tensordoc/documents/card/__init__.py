"""Several reports as one section of a model card."""
