"""Inspections: checks that code runs, and the life of what they find."""
