"""Which files make one model, and putting their headers together."""
