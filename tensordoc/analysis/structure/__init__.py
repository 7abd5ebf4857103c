"""What each tensor is: its component, its block and its layer, and then its plain name."""
