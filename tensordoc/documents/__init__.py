"""Words, rows and pictures. They read the answers of the other rooms, and never a config or a name."""
