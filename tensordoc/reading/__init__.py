"""Bytes or an object become a Checkpoint. This room knows no architecture."""
