"""The ways in which a file packs quantised weights, a row each: its tensors, and the layer that they hold."""
