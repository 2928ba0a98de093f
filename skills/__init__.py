"""What the agent can do, one subpackage for each feature."""
