"""Which tensor or layer of one model is which of another: by name, by prefix, by translation, and by meaning."""
