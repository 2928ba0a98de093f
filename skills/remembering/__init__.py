"""The chat side of memory: its tools and commands, and what a turn is told unasked."""
