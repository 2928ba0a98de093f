"""Shows a reply while it is being made, at the platform's pace. A frame that is late is dropped."""

import asyncio
import logging
import time
from collections.abc import Callable

from brain.items import visible
from brain.secrets import Secrets
from brain.thread import Thread
from brain.words import Problem
from channels.platform import Envelope, Platform, Progress, RetryLater

log = logging.getLogger(__name__)


async def show_previews(
    thread: Thread,
    platform: Platform,
    address: Callable[[str, str], Envelope],
    line: asyncio.Lock,
    secrets: Secrets,
) -> None:
    """Runs until it is cancelled. `line` is held by whoever talks to the thread's chat."""
    began, shown_turn, pause = time.monotonic(), 0, 0.0
    while True:
        await asyncio.sleep(max(pause, platform.preview_delay(time.monotonic() - began)))
        async with line:
            turn, pause = thread.state.turn, 0
            unsent = any(outgoing.to == thread.place for outgoing in thread.state.outbox)
            if not turn or turn.ending or unsent or not thread.task:
                continue
            if shown_turn not in (0, turn.id):
                began = time.monotonic()
            shown_turn = turn.id
            progress = Progress(
                text=secrets.mask_start(visible(thread.draft)),
                steps=tuple(turn.activity),
                working=bool(thread.state.calls),
                seconds=time.monotonic() - began,
            )
            try:
                await platform.preview(address(turn.next_text, turn.reply_to), progress)
            except (RetryLater, Problem) as error:
                log.info("a preview was skipped: %s", error)
                pause = getattr(error, "seconds", None) or 5
