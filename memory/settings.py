"""The `memory` section of the settings."""

from datetime import time

from pydantic import Field

from brain.values import Section


class MemorySettings(Section):
    embeddings: bool = True  # takes effect where the `embeddings` extra is installed
    recall_chars: int = Field(1200, ge=0)  # attached to one message at most; 0 attaches nothing
    dream: bool = True  # each night; /dream works either way
    dream_at: time = time(3, 30)
    dream_report_at: time = time(8, 30)
    dream_after_messages: int = Field(3, ge=1)  # fewer new ones in a scope wait for another night
