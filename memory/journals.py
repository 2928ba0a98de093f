"""What memory reads of the journals: people's own words, and the replies to them.

Attachments, overheard chat and tool output stay out, and so do the threads of jobs and agents.
"""

from collections.abc import Iterator
from pathlib import Path

from brain.events import Event, ModelReplied, Opened, Received
from brain.journal import scan
from brain.people import Requester
from memory.records import BUTLER, Record
from memory.store import Store, reporting

MAX_CHARS = 20_000  # of one message
SWEPT = "all, as of"  # a watermark in seconds since 1970


def conversation(path: Path) -> Opened | None:
    first = next((event for _, event in scan(path)), None)
    return first if isinstance(first, Opened) and first.agent.name == "main" else None


def messages(path: Path, offset: int = 0) -> Iterator[tuple[int, Record, Requester | None]]:
    """Each with the offset after it, and its author unless it is a reply."""
    if opened := conversation(path):
        for end, event in scan(path, offset, ("received", "model_replied")):
            text, by = _said(event)
            if text.strip():
                id, name = f"{opened.thread}:{event.seq}", by.name if by else BUTLER
                text, thread = text[:MAX_CHARS], opened.thread
                yield end, Record(id, opened.scope, text, "message", thread, name, event.at), by


@reporting()
def feed(store: Store, path: Path) -> None:
    """Index what is new in a journal. Reading a part twice adds nothing."""
    if not path.exists():
        return
    # A repaired or restored journal is another file, whose offsets begin afresh.
    name = f"{path.stem} {path.stat().st_ino}"
    new = list(messages(path, store.watermark(name)))
    store.add((record for _, record, _ in new), {name: new[-1][0]} if new else {})


@reporting()
def changed(store: Store, folder: Path) -> list[str]:
    """The threads that were written to since every journal was last fed."""
    swept = store.watermark(SWEPT)
    return [path.stem for path in folder.glob("*.jsonl") if path.stat().st_ctime >= swept]


def _said(event: Event) -> tuple[str, Requester | None]:
    if isinstance(event, Received):
        return event.message.words, event.message.by
    return event.reply.text if isinstance(event, ModelReplied) else "", None
