"""Playbooks: versioned plans over vetted steps, each run as a thread."""

AGENT = "playbook"  # the name of a run's agent, and of its model
