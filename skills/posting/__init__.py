"""Posting to a group on the owner's behalf."""
