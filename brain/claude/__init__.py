"""The model client for the Messages API, at Anthropic or a compatible endpoint."""
