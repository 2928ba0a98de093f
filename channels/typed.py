"""Reads what a person types as a command, a stop or the answer to a card."""

import re
import unicodedata

from brain.gate import Choice

_COMMAND = re.compile(r"\s*[/／]([\w-]{1,64})(?:\s+(.*))?", re.S)
_STOPS = {"/stop", "stop", "cancel", "停", "停止", "停下", "停下来", "取消"}
_CHOICES: dict[Choice, str] = {
    "once": "y|yes|ok|okay|once|allow|allow once|approve"
    "|是|是的|好|好的|行|可以|同意|批准|允许|允许一次",
    "conversation": "conversation|this conversation|本次对话|本次对话允许",
    "always": "always|always allow|始终|始终允许|总是|总是允许",
    "deny": "n|no|deny|reject|不|否|不行|不要|不可以|不同意|拒绝",
}
# "no problem" is no denial, so a reason needs punctuation unless the verb is unmistakable.
_DENIAL = re.compile(
    rf"(?:(?:{_CHOICES['deny']})\s*[,:;，：；。]|(?:deny|拒绝)\s)\s*(.+)", re.S | re.I
)


def command(text: str) -> tuple[str, str] | None:
    found = _COMMAND.fullmatch(text)
    return (_plain(found[1]), (found[2] or "").strip()) if found else None


def is_stop(text: str) -> bool:
    return _plain(text) in _STOPS


def answer(text: str) -> tuple[Choice, str] | None:
    """The choice and a denial's reason. A yes with anything added is no plain yes."""
    for choice, words in _CHOICES.items():
        if _plain(text) in words.split("|"):
            return choice, ""
    denial = _DENIAL.fullmatch(text.strip())
    return ("deny", denial[1]) if denial else None


def _plain(text: str) -> str:
    if len(text := text.strip()) > 100:  # none of our words, and not worth normalising
        return ""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".!。").strip()
