"""What is known of architectures, families, packings and names, a row for each. It imports no other room."""
