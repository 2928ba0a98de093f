"""Checks each part for real, and says what to do. What is not set up is skipped, not failed."""

import asyncio
import os
import shutil
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

import httpx
from socksio import SOCKSError

from approvals.credentials import Vault
from approvals.policy import PolicyFile
from approvals.sandbox import Sandbox
from bot.platforms import Platforms
from bot.plugins import load_plugins
from bot.settings import NO_KEY, BadSettings, Settings, flat, load_settings
from bot.setup import probes
from bot.setup.backup import databases_in
from bot.startup import HELD, RESTORE
from brain.clock import Clock
from brain.llm.presets import preset_for
from brain.secrets import Secrets
from brain.storage import is_full
from brain.words import Problem, Words
from channels.feishu.errors import GRANT
from channels.roster import Roster
from channels.store import open_store
from memory.facts import Facts
from skills.delegate.definitions import definitions
from skills.delegate.harnesses import HARNESSES, can_sandbox
from skills.github.client import API as GITHUB
from skills.inspections.file import load_inspection
from skills.inspections.folder import inspection_files
from skills.library.shelf import Shelf
from skills.mcp import servers
from skills.playbooks.choosing import catalogue
from skills.repos.manifest import Registry

State = Literal["ok", "failed", "skipped"]
Said = tuple[State, Words]

CHECKS = (
    *("model", "fallback", "telegram", "feishu", "proxies", "sandbox", "grok", "mcp", "skills"),
    *("inspections", "coding", "schedule", "data"),
)
SCHEDULED = ("job", "inspection", "digest", "dream")  # the clock's kinds
LOW_BYTES = 200_000_000
GROK = "https://api.x.ai"

VALID = Words("Valid. The time zone is {zone}.", "无误，时区为 {zone}。")
UNSET = Words("Not set up.", "未配置。")
ANSWERS = Words("{name} answers.", "{name} 可用。")
UNPAIRED = Words(
    "It has no owner yet: start `guanjia`, and send the bot the code that it prints.",
    "还没有主人：请启动 `guanjia`，把它显示的配对码发给机器人。",
)
ALL_GRANTED = Words("Every scope is granted.", "所需权限均已开通。")
NO_SANDBOX = Words(
    "{status} It needs Linux 5.13 or later with Landlock on; see docs/sandbox.md.",
    "{status}需要 Linux 5.13 及以上并启用 Landlock，见 docs/sandbox.md。",
)
REACHES = Words("{key} reaches {host}.", "{key} 可以连通 {host}。")
BLOCKS = Words(
    "{key} does not reach {host} ({why}). Check that the proxy runs, and its port and password.",
    "{key} 无法连通 {host}（{why}）。请确认代理在运行，端口和密码无误。",
)
NO_LOGIN = Words(
    "{program} has no key. Run `{login}`, or set delegate.grok.api_key.",
    "{program} 没有密钥。请运行 `{login}`，或设置 delegate.grok.api_key。",
)
INSTALLED = Words("{program} is installed.", "已安装 {program}。")
UNCONFINED = Words(
    "Its own sandbox needs bubblewrap, which does not work here. Install it if you can.",
    "它自带的沙箱需要 bubblewrap，但在这里无法使用。请尽量安装。",
)
USABLE = Words("{count} in order.", "{count} 项正常。")
PLUGIN = Words("The plugin {name} does not load: {why}", "插件 {name} 无法加载：{why}")
LAST_RUN = Words("The last run of {kind} {name} failed: {why}", "{kind} {name} 上次运行失败：{why}")
SOUND = Words("Sound, with {free:.1f} GB free in {home}.", "完好，{home} 还有 {free:.1f} GB 空间。")
LOW = Words(
    "{home} has only {free} MB free, and a full disk stops all intake. Make room.",
    "{home} 只剩 {free} MB，磁盘写满后将无法接收消息。请清理空间。",
)
DAMAGED = Words(
    "{path} is damaged ({why}). Restore a backup; an index.db may simply be deleted.",
    "{path} 已损坏（{why}）。请恢复备份；如果是 index.db，直接删除即可。",
)
SET_ASIDE = Words(
    "A damaged journal was set aside as {path}. Delete it once you have looked.",
    "有一份损坏的日志另存为 {path}，查看后可以删除。",
)
BROKE = Words("The check itself failed: {why}", "检查本身出错：{why}")


@dataclass(frozen=True)
class Finding:
    check: str
    state: State
    words: Words


@dataclass
class Doctor:
    home: Path
    settings: Settings
    secrets: Secrets

    async def model(self) -> AsyncIterator[Said]:
        if not self.settings.has_model:
            raise Problem(NO_KEY)
        yield "ok", ANSWERS.format(name=await probes.model(self.home, self.settings))

    async def fallback(self) -> AsyncIterator[Said]:
        if self.settings.model.fallback:
            name = await probes.model(self.home, self.settings, fallback=True)
            yield "ok", ANSWERS.format(name=name)

    async def telegram(self) -> AsyncIterator[Said]:
        if self.settings.telegram.token:
            yield "ok", ANSWERS.format(name=await probes.telegram(self.settings))
            self._require_owner("telegram")

    async def feishu(self) -> AsyncIterator[Said]:
        if self.settings.feishu.app_id:
            yield "ok", ANSWERS.format(name=await probes.feishu(self.settings))
            missing = ", ".join(await probes.missing_scopes(self.settings))
            yield ("failed", GRANT.format(scope=missing)) if missing else ("ok", ALL_GRANTED)
            self._require_owner("feishu")

    async def proxies(self) -> AsyncIterator[Said]:
        for said in await asyncio.gather(*(_through(*route) for route in _routes(self.settings))):
            yield said

    async def sandbox(self) -> AsyncIterator[Said]:
        status = await (sandbox := Sandbox(self.home)).status()
        if await sandbox.fault():
            raise Problem(NO_SANDBOX.format(status=status))
        yield "ok", status

    async def grok(self) -> AsyncIterator[Said]:
        own, grok = self.settings.delegate.grok, HARNESSES["grok"]
        if not (own.model_fields_set or shutil.which(grok.program)):
            return
        program = grok.find(own)
        if not (own.api_key or own.base_url or (Path.home() / ".grok/auth.json").exists()):
            raise Problem(NO_LOGIN.format(program=program, login=grok.login))
        yield "ok", INSTALLED.format(program=program)
        if not await can_sandbox():
            yield "skipped", UNCONFINED

    async def mcp(self) -> AsyncIterator[Said]:
        for health in await servers.examine(self.home, self.secrets, self.settings.mcp):
            yield "ok" if health.ok else "failed", health.words

    async def skills(self) -> AsyncIterator[Said]:
        shelf = Shelf(self.home)
        if count := len(shelf.scan(shelf.folder).skills):
            yield "ok", USABLE.format(count=count)
        for fault in shelf.faults().values():
            yield "failed", fault
        for name, why in load_plugins(self.home).faults.items():
            yield "failed", PLUGIN.format(name=name, why=why)

    async def inspections(self) -> AsyncIterator[Said]:
        """Only read: running one is `guanjia inspect`."""
        names = inspection_files(self.home)
        faults = [f for n in names for f in _refusal(partial(load_inspection, self.home, n))]
        if count := len(names) - len(faults):
            yield "ok", USABLE.format(count=count)
        for fault in faults:
            yield "failed", fault

    async def coding(self) -> AsyncIterator[Said]:
        """The owner's own subagents, playbooks and manifests."""
        registry, agents = Registry(self.home), definitions(self.home / "agents")
        faults = [agent.words for agent in agents.values() if isinstance(agent, Problem)]
        faults += [f for name in registry.names() for f in _refusal(partial(registry.get, name))]
        if count := len(agents) + len(registry.names()) - len(faults):
            yield "ok", USABLE.format(count=count)
        faults += [entry["about"] for entry in catalogue(self.home) if entry["status"] == "broken"]
        for fault in faults:
            yield "failed", fault

    async def schedule(self) -> AsyncIterator[Said]:
        if not (path := self.home / "clock.db").exists():
            return
        clock = Clock(path, self.settings.zone, print)
        entries = [entry for kind in SCHEDULED for entry in clock.entries(kind)]
        if count := sum(not entry.error for entry in entries):
            yield "ok", USABLE.format(count=count)
        for entry in entries:
            if entry.error:
                yield "failed", LAST_RUN.format(kind=entry.kind, name=entry.name, why=entry.error)

    async def data(self) -> AsyncIterator[Said]:
        for fault in (faults := await asyncio.to_thread(lambda: list(self._faults()))):
            yield "failed", fault
        if not faults:
            yield "ok", SOUND.format(home=self.home, free=shutil.disk_usage(self.home).free / 1e9)

    def _faults(self) -> Iterator[Words]:
        home = self.home
        if (free := shutil.disk_usage(home).free) < LOW_BYTES:
            yield LOW.format(home=home, free=free // 1_000_000)
        if (home / RESTORE).exists():
            yield HELD
        for path in *databases_in(home), *home.glob("threads/*.db"):
            if why := _damage(path):
                yield DAMAGED.format(path=path, why=why)
        yield from (SET_ASIDE.format(path=path) for path in home.glob("threads/damaged/*"))
        yield from filter(None, [PolicyFile(home).problem()])
        for folder in home.glob("memory/[!.]*/"):
            yield from Facts(folder).broken()
        yield from _refusal(Vault(home, self.secrets).all)

    def _require_owner(self, channel: str) -> None:
        with closing(open_store(self.home)) as store:
            if not Roster(store, Platforms(self.home, self.settings).audiences).owners(channel):
                raise Problem(UNPAIRED)


async def examine(home: Path) -> tuple[Settings | None, list[Finding]]:
    try:
        settings = load_settings(home)
    except BadSettings as problem:  # without them, a check might call the wrong address
        return None, [Finding("settings", "failed", problem.words)]
    doctor = Doctor(home, settings, Secrets(settings.secrets()))
    findings = [Finding("settings", "ok", VALID.format(zone=settings.zone))]
    for found in await asyncio.gather(*(_run(name, getattr(doctor, name)()) for name in CHECKS)):
        findings += found
    scrub = doctor.secrets.scrub
    return settings, [
        replace(f, words=Words(scrub(f.words.en), scrub(f.words.zh))) for f in findings
    ]


async def _run(name: str, check: AsyncIterator[Said]) -> list[Finding]:
    found = []
    try:
        async for said in check:
            found.append(Finding(name, *said))
    except Exception as error:  # noqa: BLE001 - one check must not hide the others
        words = error.words if isinstance(error, Problem) else BROKE.format(why=repr(error))
        found.append(Finding(name, "failed", words))
    return found or [Finding(name, "skipped", UNSET)]


def _routes(settings: Settings) -> Iterator[tuple[str, str, str]]:
    """Each proxy's name and URL, with an address that it has to reach."""
    values, model = flat(settings), settings.model
    model_url = model.base_url or settings.base_url or preset_for(model, "").urls[0]
    targets = {
        "model": model_url,
        "model.fallback": model.fallback and preset_for(model.fallback, "").urls[0],
        "telegram": settings.telegram.api_base,
        "feishu": settings.feishu.domain,
        "web": settings.web.search_url or GITHUB,
        "delegate.grok": GROK,
    }
    for key, proxy in values.items():
        section, _, name = key.rpartition(".")
        if (
            name == "proxy"
            and proxy
            and (url := values.get(f"{section}.base_url") or targets.get(section))
        ):
            yield key, proxy, url
    inherited = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    at = urlsplit(model_url)
    if inherited and not model.proxy and at.scheme == "https" and not proxy_bypass(at.netloc):
        yield "HTTPS_PROXY", inherited, model_url


async def _through(key: str, proxy: str, url: str) -> Said:
    """Any answer will do, but for those that a proxy gives itself."""
    try:
        async with httpx.AsyncClient(proxy=proxy, trust_env=False, timeout=probes.SECONDS) as http:
            status = (await http.head(url)).status_code
        why = str(status) if status in (407, 502, 503, 504) else ""
    except (httpx.HTTPError, httpx.InvalidURL, SOCKSError, ValueError) as error:
        why = type(error).__name__  # its text may hold the password
    words = (BLOCKS if why else REACHES).format(key=key, host=httpx.URL(url).host, why=why)
    return "failed" if why else "ok", words


def _damage(path: Path) -> str:
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            [verdict] = database.execute("pragma quick_check(1)").fetchone()
    except sqlite3.Error as error:
        return "" if is_full(error) else str(error)
    return "" if verdict == "ok" else str(verdict)


def _refusal(read: Callable[[], object]) -> Iterator[Words]:
    try:
        read()
    except Problem as problem:
        yield problem.words
