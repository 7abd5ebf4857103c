"""Whether an adapter, or another file that goes with a model, fits a base. No weights are read."""
