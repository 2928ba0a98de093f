"""Handing work to subagents and coding harnesses."""
