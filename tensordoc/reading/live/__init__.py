"""Models that are Python objects. They are read through their own methods, and torch is never imported."""
