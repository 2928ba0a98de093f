"""`guanjia run`: the channels and the background services, until a signal or new settings."""

import asyncio
import gc
import itertools
import logging
import resource
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from bot.features import furnish
from bot.house import House, Service
from bot.platforms import Platforms
from bot.reloading import until_outdated
from bot.settings import NO_KEY, BadSettings, Settings
from brain.people import OWNER
from brain.secrets import Secrets
from brain.words import Language, Problem, Words
from channels.platform import RetryLater

log = logging.getLogger(__name__)

RESTART_SECONDS = 5
SETTLE_AFTER_SECONDS = 3  # waiting messages come first
OPEN_FILES = 10_240  # a busy chat holds a journal and a socket or two

NO_CHANNEL = Words(
    "No channel is set up. Set GUANJIA_TELEGRAM__TOKEN, or GUANJIA_FEISHU__APP_ID and "
    "GUANJIA_FEISHU__APP_SECRET; or run `guanjia` in a terminal.",
    "还没有配置任何渠道。请设置 GUANJIA_TELEGRAM__TOKEN，或 GUANJIA_FEISHU__APP_ID 和 "
    "GUANJIA_FEISHU__APP_SECRET；也可以在终端里运行 `guanjia`。",
)
RUNNING = Words("guanjia is running on {channels}.", "管家已启动：{channels}。")
PAIR = Words(
    "{channel} has no owner yet. Send the bot this direct message: /pair {code}",
    "{channel} 还没有主人。请私聊机器人发送：/pair {code}",
)
OPEN = Words("To pair, open {link} and press Start.", "打开 {link} 并点击“开始”即可配对。")


async def serve(
    home: Path, settings: Settings, secrets: Secrets, language: Language, trouble: Words | None
) -> bool:
    """Returns whether it ended for new settings, and so is to start again."""
    scheduled = any(home.glob("inspections/*.md")) or (home / "clock.db").exists()
    if not settings.has_model and not scheduled:  # checks and reminders need no model
        raise BadSettings(NO_KEY)
    platforms = Platforms(home, settings)
    stop, signalled = asyncio.Event(), asyncio.Event()

    def end() -> None:
        signalled.set()
        stop.set()

    async def reload() -> None:
        await until_outdated(house)
        log.info("the settings have changed, so guanjia starts again")
        stop.set()

    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, end)
    _allow_more_files()
    house = furnish(House(home, settings, secrets, platforms, list(platforms), language))
    if not house.channels:
        raise BadSettings(NO_CHANNEL)
    for channel in platforms:
        if code := house.roster.pairing_code(channel):
            print(PAIR.format(channel=channel, code=code)[language], flush=True)
            if link := getattr(platforms[channel], "link", None):
                house.services.append(partial(_invite, partial(link, code), language))
    house.services.append(reload)
    async with attending(house):
        for words in filter(None, [trouble, house.policy.problem()]):
            house.owner.warn(words)
        print(RUNNING.format(channels=", ".join(platforms))[language], flush=True)
        await house.provider.warm()
        gc.freeze()  # the SDKs' objects live for good, and need not be looked over again
        await stop.wait()
    return not signalled.is_set()


@asynccontextmanager
async def attending(house: House) -> AsyncIterator[None]:
    async with house.open():
        listeners = [partial(platform.listen, house.desk) for platform in house.platforms.values()]
        jobs: list[Service] = [*listeners, partial(_settle_in, house), *house.services]
        tasks = [asyncio.create_task(_keep_going(job)) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)


async def _invite(link: Callable[[], Awaitable[str]], language: Language) -> None:
    with suppress(Problem, RetryLater):  # the listener reports what is wrong
        print(OPEN.format(link=await link())[language], flush=True)


async def _settle_in(house: House) -> None:
    await asyncio.sleep(SETTLE_AFTER_SECONDS)
    await house.sandbox.fault()  # so that the first command need not wait for the probe
    context = house.owner.notices.context(OWNER)
    commands = {command.name: command.help for command in house.all_commands(context)}
    for platform in list(house.platforms.values()):
        if menu := getattr(platform, "menu", None):
            with suppress(Problem, RetryLater):
                await menu(commands)


async def _keep_going(job: Service) -> None:
    """One part's fault must not take the others down."""
    for attempt in itertools.count():
        try:
            return await job()
        except Exception:
            log.exception("a background task failed, and starts again")
            await asyncio.sleep(RESTART_SECONDS * 2 ** min(attempt, 6))


def _allow_more_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
