"""Reminders and agent jobs, and the scheduler that runs them."""
