"""replay and explain."""
