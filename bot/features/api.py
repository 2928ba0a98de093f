"""The HTTP API and the console. Until they are on, this only waits for `guanjia console`."""

import asyncio
import socket
from contextlib import suppress
from functools import partial
from importlib import import_module

from bot.api import access
from bot.api.channel import AUDIENCE, NAME, RELAY, Channel
from bot.house import House
from brain.people import OWNER_DM
from brain.words import Problem, Words

NO_PORT = Words(
    "The API cannot listen on {host}:{port}: {why}. Change api.host or api.port.",
    "API 无法监听 {host}:{port}：{why}。请修改 api.host 或 api.port。",
)


def wire(house: House) -> None:
    if used := (house.home / access.TOKEN_FILE).exists():
        with suppress(Problem):  # a bad one opens nothing, and is reported when it is needed
            house.secrets.add(access.read_token(house.home))
    if not house.serves(OWNER_DM.chat):  # a process beside `guanjia run`
        return
    # A console that was used before may still have turns to finish and reminders to get.
    if house.settings.api.enabled or (used and house.channels):
        _join(house)
    house.services.append(partial(_attend, house))


def _join(house: House) -> None:
    if NAME not in house.channels:
        channel = Channel(house.hub, house.blobs)
        house.platforms.add(NAME, AUDIENCE, lambda: channel)
        house.channels.append(NAME)
        house.hub.handlers[RELAY] = channel.press


async def _attend(house: House) -> None:
    bell = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(access.BELL, bell.set)
    access.announce(house.home)
    try:
        if not house.settings.api.enabled:
            await bell.wait()
        while True:
            try:
                await _listen(house, bell)
            except Problem as problem:
                house.owner.warn(problem.words)
            bell.clear()
            await bell.wait()
    finally:
        (house.home / access.ADDRESS_FILE).unlink(missing_ok=True)


async def _listen(house: House, bell: asyncio.Event) -> None:
    house.secrets.add(token := access.read_token(house.home))
    _join(house)
    server = await asyncio.to_thread(import_module, "bot.api.server")
    settings = house.settings.api
    with _bind(settings.host, settings.port, or_any=bell.is_set()) as listener:
        await server.serve(house, token, listener)


def _bind(host: str, port: int, or_any: bool) -> socket.socket:
    """Scripts count on the port; `guanjia console` finds any."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if or_any:
            return _bind(host, 0, or_any=False)
        raise Problem(NO_PORT.format(host=host, port=port, why=error.strerror)) from None
