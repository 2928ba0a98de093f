"""The questions of the first run. Each step is tried for real, then saved, so Ctrl-C loses none."""

import asyncio
import difflib
import os
import shutil
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from zoneinfo import available_timezones

import httpx
import qrcode
import typer
from pydantic import SecretStr

from bot.cli.common import confirm
from bot.settings import (
    Settings,
    flat,
    layers,
    load_settings,
    model_is_chosen,
    save_settings,
    variable,
)
from bot.setup import probes
from brain.llm.presets import PRESETS
from brain.secrets import Secrets
from brain.values import Json
from brain.words import Language, Problem, Words
from channels.feishu.settings import FEISHU, LARK
from channels.roster import Roster
from channels.store import open_store

Probe = Callable[[Settings], Coroutine[None, None, str]]

# Cleared with a new provider, so that no key is sent to another's address.
OF_A_PROVIDER = (
    *("api_key", "base_url", "model.api", "model.api_key", "model.base_url"),
    *("model.everyday", "model.strong", "model.background"),
)

MODEL, ZONE = Words("Model", "模型"), Words("Time zone", "时区")
TELEGRAM, FEISHU_TITLE = Words("Telegram", "Telegram"), Words("Feishu", "飞书")
KEEP = Words("This is set up already. Keep it?", "已经配置过，保持不变吗？")
FIXED = Words(
    "{name} is set in the environment, which wins. Unset it there to change it here.",
    "{name} 已在环境变量中设置，以它为准。如需在这里修改，请先取消该变量。",
)
NUMBER = Words("Number", "请输入序号")
RUNNING_HERE = Words("ollama (running here, no key)", "ollama（本机正在运行，无需密钥）")
GATEWAY = Words("another address, with Anthropic's API", "其他地址（Anthropic 接口）")
OPENAI = Words("another address, with OpenAI's API", "其他地址（OpenAI 接口）")
NAME_OR_CLAUDE = Words("Model name (Enter for Claude)", "模型名称（直接回车使用 Claude）")
ADDRESS, NAME = Words("Address", "地址"), Words("Model name", "模型名称")
KEY = Words("API key (not shown)", "API 密钥（不回显）")
TOKEN = Words(
    "Send /newbot to https://t.me/BotFather, and paste the token (not shown; Enter skips)",
    "向 https://t.me/BotFather 发送 /newbot，粘贴得到的令牌（不回显；直接回车跳过）",
)
FEISHU_WAYS = (
    Words("skip", "跳过"),
    Words("create the app by scanning a QR code", "扫码创建应用"),
    Words("paste a Feishu app's credentials", "粘贴飞书应用的凭证"),
    Words("paste a Lark app's credentials", "粘贴 Lark 应用的凭证"),
)
SCAN = Words(
    "Scan this with Feishu or Lark (enlarge the window if it is cut off), or open {link}",
    "请用飞书或 Lark 扫码（显示不全时请放大窗口），或打开 {link}",
)
APP_ID, APP_SECRET = (
    Words("App ID", "App ID"),
    Words("App Secret (not shown)", "App Secret（不回显）"),
)
WHICH_ZONE = Words("Reminders and reports follow", "提醒和报告使用的时区")
NO_ZONE = Words("No such zone. Perhaps {near}?", "没有这个时区，是不是 {near}？")
CHECKING = Words("Checking…", "正在检查…")
NEXT = (
    Words("enter it again", "重新填写"),
    Words("try through a proxy", "通过代理重试"),
    Words("save it unchecked", "不检查，直接保存"),
)
PROXY = Words("Proxy, such as http://127.0.0.1:7890", "代理地址，例如 http://127.0.0.1:7890")
SAVED = Words("Saved in {home}.", "已保存到 {home}。")


@dataclass
class Wizard:
    home: Path
    language: Language

    def run(self) -> None:
        self._language()
        chosen = model_is_chosen(self.home, self.settings)
        self._step(MODEL, {"api_key", "model.api_key"}, chosen, self._model)
        self._step(TELEGRAM, {"telegram.token"}, self.settings.telegram.token, self._telegram)
        self._step(FEISHU_TITLE, {"feishu.app_secret"}, self.settings.feishu.app_id, self._feishu)
        self._step(ZONE, {"timezone"}, False, self._zone)
        print()
        self._say(SAVED.format(home=self.home))

    @property
    def settings(self) -> Settings:
        return load_settings(self.home)

    def _language(self) -> None:
        """Saved only if changed: left at `auto`, the bot answers each person in their own."""
        self._title(Words("Language / 语言", "语言 / Language"))
        usual = int(self.language == "zh")
        if self._choose(["English", "中文"], usual) != usual:
            self.language = "en" if usual else "zh"
            save_settings(self.home, {"language": self.language})

    def _step(self, title: Words, keys: set[str], present: object, ask: Callable[[], bool]) -> None:
        self._title(title)
        if self._fixed(keys):
            return
        done = present and confirm(KEEP[self.language], default=True)
        while not done:
            try:
                done = ask()
            except Problem as problem:
                self._say(problem.words, "red")

    def _model(self) -> bool:
        ollama, local = running_ollama()
        names = sorted(PRESETS, key=lambda name: not (local and name == "ollama"))
        labels = [RUNNING_HERE if local and name == "ollama" else name for name in names]
        chosen = self._choose([*labels, GATEWAY, OPENAI])
        name = names[chosen] if chosen < len(names) else None
        if name == "ollama":
            url = ollama
        elif name and name != "llama.cpp":
            urls = PRESETS[name].urls  # one for China and one for elsewhere, each with its keys
            url = urls[self._choose(urls) if len(urls) > 1 else 0]
        else:
            url = self._ask(ADDRESS, PRESETS[name].urls[0] if name else None)
        values: Json = dict.fromkeys(OF_A_PROVIDER) | {"model.preset": name}
        if name == "ollama" and local:
            values["model.everyday"] = local[self._choose(local)]
        elif chosen == len(names):
            values["model.everyday"] = self._ask(NAME_OR_CLAUDE, "")
        elif not (name and PRESETS[name].everyday):
            values["model.everyday"] = self._ask(NAME)
        keyless = name in ("ollama", "llama.cpp")  # and a server of one's own may need none
        key = SecretStr("" if keyless else self._ask(KEY, None if name else "", hidden=True))
        if name == "claude":
            values |= {"base_url": url, "api_key": key}
        else:  # ANTHROPIC_* in some shell must not pair one provider's key with another's address
            values |= {"model.base_url": url, "model.api_key": key}
            values["model.api"] = "openai" if chosen > len(names) else None
        return self._settle("model", values, lambda tried: probes.model(self.home, tried))

    def _telegram(self) -> bool:
        token = SecretStr(self._ask(TOKEN, "", hidden=True))
        return not token or self._settle("telegram", {"telegram.token": token}, probes.telegram)

    def _feishu(self) -> bool:
        if not (way := self._choose(FEISHU_WAYS)):
            return True
        from channels.feishu.register import ACCOUNTS, CONSOLE_STEPS, register

        old = self.settings.feishu
        public = old.domain in (FEISHU, LARK)  # a private deployment is its own account server
        if way == 1:
            accounts = ACCOUNTS if public else (old.domain, old.domain)
            app = asyncio.run(register(self._show_code, old.proxy, accounts))
            # Saved at once: the secret is given only this one time.
            made = {"app_id": app.app_id, "app_secret": app.app_secret, "owners": app.owners}
            made["domain"] = app.domain if public else old.domain
            save_settings(self.home, flat({"feishu": made}))
            self._say(f"✓ {app.app_id}", "green")
            self._unpair()
            return True
        values: Json = {"feishu.app_id": self._ask(APP_ID)}
        values["feishu.app_secret"] = SecretStr(self._ask(APP_SECRET, hidden=True))
        if another := old.app_id not in ("", values["feishu.app_id"]):
            values["feishu.owners"] = None  # people's ids are per app, so the owner pairs again
        if public:
            values["feishu.domain"] = LARK if way == 3 else FEISHU
        if done := self._settle("feishu", values, probes.feishu):
            self._say(CONSOLE_STEPS)
            if another:
                self._unpair()
        return done

    def _unpair(self) -> None:
        with closing(open_store(self.home)) as store:
            Roster(store, {}).unpair("feishu")

    def _show_code(self, link: str) -> None:
        code = qrcode.QRCode(error_correction=qrcode.ERROR_CORRECT_L, border=1)  # within 80 columns
        code.add_data(link)
        code.print_ascii(tty=sys.stdout.isatty())
        self._say(SCAN.format(link=link))

    def _zone(self) -> bool:
        typed = self._ask(WHICH_ZONE, str(self.settings.zone)).lower().replace(" ", "_")
        zones = {name.lower(): name for name in sorted(available_timezones())}
        zones = {name.rpartition("/")[2]: zone for name, zone in zones.items()} | zones
        zones |= dict.fromkeys(("北京", "上海", "beijing"), "Asia/Shanghai")
        if typed not in zones or typed.startswith(("gmt+", "gmt-")):  # Etc/GMT+8 is UTC-8
            near = difflib.get_close_matches(typed, [z for z in zones if "gmt" not in z], 1, 0.7)
            raise Problem(NO_ZONE.format(near=zones[near[0]] if near else "Asia/Shanghai"))
        save_settings(self.home, {"timezone": zones[typed]})
        return True

    def _settle(self, section: str, values: Json, probe: Probe) -> bool:
        """Save the values if they work. Returns False to have them asked for again."""
        self._fixed({key for key, value in values.items() if value})
        while True:
            tried = self._with(values)
            self._say(CHECKING)
            try:
                self._say(f"✓ {asyncio.run(probe(tried))}", "green")
                break
            except Problem as problem:
                self._say(Secrets(tried.secrets()).scrub(problem.words[self.language]), "red")
            if not (way := self._choose(NEXT)):
                return False
            if way == 2:
                break
            proxy = self._ask(PROXY)
            values[f"{section}.proxy"] = proxy if "://" in proxy else f"http://{proxy}"
        save_settings(self.home, values)
        return True

    def _fixed(self, keys: set[str]) -> bool:
        for key in (fixed := sorted(keys & layers(self.home)["environment"])):
            self._say(FIXED.format(name=variable(key)))
        return bool(fixed)

    def _with(self, values: Json) -> Settings:
        """The settings as they would be loaded after saving, with every layer in its place."""
        with TemporaryDirectory(dir=self.home) as trial:
            for name in "config.json", ".env":
                with suppress(FileNotFoundError):
                    shutil.copy(self.home / name, trial)
            save_settings(Path(trial), values)
            return load_settings(Path(trial))

    def _choose(self, options: Sequence[Words | str], default: int = 0) -> int:
        for number, option in enumerate(options, 1):
            print(f"  {number}. {self._text(option)}")
        while True:
            typed = self._ask(NUMBER, str(default + 1))
            if typed.isdecimal() and 1 <= int(typed) <= len(options):
                return int(typed) - 1

    def _ask(self, question: Words, default: str | None = None, hidden: bool = False) -> str:
        text = question[self.language]
        answer: str = typer.prompt(text, default, hide_input=hidden, show_default=bool(default))
        return answer.strip().strip("\"'“”")

    def _title(self, title: Words) -> None:
        typer.secho(f"\n{title[self.language]}", bold=True)

    def _say(self, words: Words | str, colour: str | None = None) -> None:
        typer.secho(self._text(words), fg=colour)

    def _text(self, words: Words | str) -> str:
        return words if isinstance(words, str) else words[self.language]


def running_ollama() -> tuple[str, list[str]]:
    """Its address, read as Ollama itself reads OLLAMA_HOST, and its models if it answers."""
    url = os.environ.get("OLLAMA_HOST", "").strip().rstrip("/") or PRESETS["ollama"].urls[0]
    with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError):
        if "://" not in url:
            host = urlsplit(f"//{url}")
            url = (
                f"http://{'' if host.hostname else 'localhost'}{url}{'' if host.port else ':11434'}"
            )
        url = url.replace("//0.0.0.0", "//127.0.0.1")
        listed = httpx.get(f"{url}/api/tags", timeout=1, trust_env=False).json()["models"]
        return url, [model["name"] for model in listed if "embed" not in model["name"]]
    return url, []
