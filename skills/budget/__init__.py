"""What is spent on models, and the caps on it."""
