"""How the owner gets in: the token, single-use tickets, and finding the bot that runs."""

import hmac
import json
import os
import secrets
import signal
import time
from contextlib import suppress
from pathlib import Path

from brain.storage import read_text, write_atomically
from brain.words import Problem, Words

TOKEN_FILE = "api.token"
ADDRESS_FILE = "api.json"
BELL = signal.SIGURG  # ignored by default, so a stale pid hurts nobody
MIN_TOKEN_CHARS = 24
TICKET_SECONDS = 600

WEAK = Words(
    "{path} must hold one word of at least {count} ASCII characters. Delete it for a new token.",
    "{path} 的内容必须是至少 {count} 个 ASCII 字符，且不含空格。删除它即可重新生成令牌。",
)


def read_token(home: Path) -> str:
    """Made on first use."""
    path = home / TOKEN_FILE
    if not path.exists():
        write_atomically(path, secrets.token_urlsafe(32) + "\n", 0o600)
    token = read_text(path).strip()
    if len(token) < MIN_TOKEN_CHARS or not all("!" <= letter <= "~" for letter in token):
        raise Problem(WEAK.format(path=path, count=MIN_TOKEN_CHARS))
    return token


def same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def ticket(token: str, issued_ns: int) -> str:
    """What a link carries in the token's place, since links end up in histories and logs."""
    signature = hmac.new(token.encode(), f"ticket {issued_ns}".encode(), "sha256")
    return f"{issued_ns}.{signature.hexdigest()[:32]}"


class Tickets:
    def __init__(self, token: str) -> None:
        self._token, self._used = token, set[int]()
        self._since = time.time_ns()  # whether an older one was used is not known

    def redeem(self, given: str) -> bool:
        with suppress(ValueError):
            issued = int(given.partition(".")[0][:20])
            fresh = issued >= max(self._since, time.time_ns() - TICKET_SECONDS * 10**9)
            if same(given, ticket(self._token, issued)) and fresh and issued not in self._used:
                self._used.add(issued)
                return True
        return False


def announce(home: Path, url: str = "") -> None:
    """Not flushed: it means nothing after a power cut."""
    (home / ADDRESS_FILE).write_text(json.dumps({"version": 1, "pid": os.getpid(), "url": url}))


def ring(home: Path) -> str:
    """Ask the running bot to listen. Returns its URL, which is empty until it does."""
    with suppress(OSError, ValueError, LookupError):
        address = json.loads((home / ADDRESS_FILE).read_text())
        os.kill(address["pid"], BELL)
        return str(address["url"])
    return ""
