"""Agent Skills, and slash commands written in Markdown."""
