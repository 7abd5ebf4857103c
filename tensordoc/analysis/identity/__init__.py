"""What a model is: its kind, its architecture, its family and its title."""
