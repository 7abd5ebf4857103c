"""Which models some folders hold, which are copies, and which adapters go with which bases."""
