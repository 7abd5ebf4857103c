"""What each block of a stack is made of, from its tensors and its settings together."""
