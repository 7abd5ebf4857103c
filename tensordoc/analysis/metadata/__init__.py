"""What a model says of itself: settings under one set of names, embedded JSON, and redaction."""
