"""What is remembered: notes, the index, search and the dream."""
