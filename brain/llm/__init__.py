"""The model client: the Messages API, and OpenAI-compatible providers by translation."""
