"""The local page that models are dropped on."""
