"""How two models differ: in their tensors, their settings and their weights."""
