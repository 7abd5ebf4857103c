"""What a document of several models says of them together, above their reports."""
