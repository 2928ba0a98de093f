"""Keeps secret values out of whatever is stored, shown, logged or sent to a model."""

import json
import re
from collections.abc import Iterable

MASK = "[secret]"
MIN_LENGTH = 8  # masking a placeholder such as "ollama" would garble ordinary text

_TOKENS = re.compile(
    r"\b(?:sk-[\w-]{20,}|xai-\w{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}"
    r"|xox[abeprs]-[\w-]{20,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|\d{8,12}:[\w-]{35}"
    r"|eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    re.ASCII,
)


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[str] = []
        self.add(*values)

    def add(self, *values: str) -> None:
        known = {value for value in values if len(value) >= MIN_LENGTH}
        known |= {json.dumps(value, ensure_ascii=False)[1:-1] for value in known}
        self._values = sorted(known.union(self._values), key=len, reverse=True)

    def mask(self, text: str) -> str:
        """Hide our own secrets, also where the text is JSON."""
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def mask_start(self, text: str) -> str:
        """For text still being written: also hold back an ending that may become a secret."""
        text = self.mask(text)
        for value in self._values:
            at = text.find(value[:4], max(len(text) - len(value), 0))
            while at >= 0 and not value.startswith(text[at:]):
                at = text.find(value[:4], at + 1)
            text = text[:at] if at >= 0 else text
        return text

    def scrub(self, text: str) -> str:
        """Hide also what merely looks like a key. Too eager for files that are being edited."""
        return _TOKENS.sub(MASK, self.mask(text))

    def to_json(self, data: object) -> bytes:
        """One line of JSON to be stored, with our secrets masked in each of its strings."""
        text = json.dumps(
            self._masked(data), ensure_ascii=False, separators=(",", ":"), default=str
        )
        return text.encode(errors="replace")  # text from outside can hold half an emoji

    def _masked(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: self._masked(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self._masked(inner) for inner in value]
        return self.mask(value) if isinstance(value, str) else value
