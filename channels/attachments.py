"""Brings what came with a message into the workspace, and tells the model of it."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_after_attempt

from brain.documents import document_text
from brain.fence import fence
from brain.images import shrink
from brain.storage import Blobs, write_inside
from brain.words import Problem, Words
from channels.platform import Attachment, Excerpt, Incoming, Platform, RetryLater

MAX_BYTES = 100 << 20
MAX_WAIT_SECONDS = 30
SHOWN_CHARS = 20_000
PICTURES = {".jpg", ".jpeg", ".png", ".gif", ".webp"}
TOO_LARGE = Words("It is larger than {limit} MB.", "文件超过 {limit} MB。")

# A document can take a minute, and every chat's turns need the few threads of the default pool.
_READERS = ThreadPoolExecutor(4, "documents")


async def patiently[T](call: Callable[[], Awaitable[T]]) -> T:
    """A few tries only, since the chat's later messages wait behind this one."""

    def wait(state: RetryCallState) -> float:
        told = state.outcome and getattr(state.outcome.exception(), "seconds", None)
        return min(told or 2.0 ** (state.attempt_number - 2), MAX_WAIT_SECONDS)

    retrying = AsyncRetrying(
        retry=retry_if_exception_type(RetryLater),
        stop=stop_after_attempt(4),
        wait=wait,
        reraise=True,
    )

    async def attempt() -> T:
        return await call()

    return await retrying(attempt)


@dataclass(frozen=True)
class Unpacker:
    blobs: Blobs
    transcribe: Callable[[Path], Awaitable[str]]

    async def unpack(
        self, platform: Platform, message: Incoming, workspace: Path
    ) -> tuple[str, str, tuple[str, ...]]:
        """The sender's words, spoken ones too; text to attach, fenced or our own; image blobs."""
        words = [message.text]
        texts = [await _quote(excerpt, workspace) for excerpt in message.excerpts]
        images = []
        for attachment in message.attachments:
            name = _file_name(attachment.name)
            try:
                path = await _save(platform, attachment, workspace, name)
                texts.append(f"[{attachment.kind} saved as {path.relative_to(workspace)}]")
                if attachment.kind == "image" or path.suffix.lower() in PICTURES:
                    images.append(await asyncio.to_thread(self._keep_picture, path))
                elif attachment.kind == "voice":
                    heard = await self.transcribe(path)
                    if message.excerpts or message.quotes:  # it may be someone else's voice
                        texts.append(fence(name, heard))
                    else:
                        words.append(heard)
                elif text := await _read(path):
                    texts.append(_start_of(name, text, path.relative_to(workspace)))
            except (Problem, RetryLater) as error:
                texts.append(f"[{name} could not be read; tell the person why: {error}]")
        return "\n".join(filter(None, words)), "\n".join(texts), tuple(images)

    def _keep_picture(self, path: Path) -> str:
        return self.blobs.put(*shrink(path.read_bytes()))


async def _save(platform: Platform, attachment: Attachment, workspace: Path, name: str) -> Path:
    if attachment.size > MAX_BYTES:
        raise Problem(TOO_LARGE.format(limit=MAX_BYTES >> 20))
    data = await patiently(lambda: platform.download(attachment))
    return await asyncio.to_thread(write_inside, workspace, Path("inbox", name), data)


async def _read(path: Path) -> str | None:
    return await asyncio.get_running_loop().run_in_executor(_READERS, document_text, path)


async def _quote(excerpt: Excerpt, workspace: Path) -> str:
    if len(excerpt.text) <= SHOWN_CHARS:
        return fence(excerpt.source, excerpt.text)
    data = excerpt.text.encode(errors="replace")
    path = await asyncio.to_thread(write_inside, workspace, Path("inbox", "quoted.txt"), data)
    return _start_of(excerpt.source, excerpt.text, path.relative_to(workspace))


def _start_of(source: str, text: str, path: Path) -> str:
    more = f"\n[That is the start; read {path} for the rest.]" if len(text) > SHOWN_CHARS else ""
    return fence(source, text[:SHOWN_CHARS]) + more


def _file_name(given: str) -> str:
    """The sender chose it, so it may be a path, a hidden file or a sentence for the model."""
    name = Path(re.sub(r"[^\w.()+-]+", "_", re.split(r"[/\\]", given)[-1]).lstrip(".-") or "file")
    return name.stem[:60] + name.suffix[:12]
