"""What a recorded graph says of its model: the shapes in it, its cost, and the boxes that it folds into."""
