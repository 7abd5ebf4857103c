"""What an adapter changes, and by which algorithm."""
