"""Pure passes over a Checkpoint. None of them reads a byte or knows an output."""
