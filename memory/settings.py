"""The `memory` section of the settings."""

from pydantic import Field

from brain.values import Section


class MemorySettings(Section):
    embeddings: bool = True  # takes effect where the `embeddings` extra is installed
    recall_chars: int = Field(1200, ge=0)  # attached to one message at most; 0 attaches nothing
