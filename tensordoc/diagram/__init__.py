"""A drawing of a model, made from its layer ids."""
