"""Which tensor or layer of one model is which of another: by name, prefix, translation, meaning and values."""
