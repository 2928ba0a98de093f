"""Settings: defaults < config.json < .env in the home < the environment."""

import difflib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dotenv.parser import Binding, parse_stream
from pydantic import BaseModel, Field, SecretStr, ValidationError, field_validator
from pydantic_core import to_json
from pydantic_settings import (
    BaseSettings,
    DotEnvSettingsSource,
    EnvSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from approvals.settings import ApprovalSettings
from bot.api.settings import ApiSettings
from bot.home import home_path
from brain.checking import NEAREST, UNKNOWN, mistakes, read_json
from brain.llm.settings import AnyCase, ModelSettings
from brain.secrets import MASK, Secrets
from brain.settings import Limits
from brain.storage import NEWER, read_text, write_atomically
from brain.values import Json
from brain.words import Problem, Words
from channels.feishu.settings import FeishuSettings
from channels.settings import ChatSettings
from channels.telegram.settings import TelegramSettings
from channels.voice.settings import VoiceSettings
from memory.settings import MemorySettings
from skills.budget.settings import BudgetSettings
from skills.delegate.settings import DelegateSettings
from skills.jobs.settings import JobSettings
from skills.mcp.settings import McpSettings
from skills.shell.settings import ShellSettings
from skills.web.settings import WebSettings

PREFIX = "GUANJIA_"
ALIASES = {"api_key": "ANTHROPIC_API_KEY", "base_url": "ANTHROPIC_BASE_URL"}
# An address can hold a password, a token in the user's place, or a key in its query.
IN_URL = re.compile(
    r'://[^/:@\s"]*:([^\s"]+)@|://([^/:@\s"]+)@'
    r'|(?:^|")[^/:@\s"]+:(?!//)([^\s"]+)@(?=[\w.-]+:\d)'  # a proxy without its scheme
    r'|[?&][\w-]*(?:key|token|secret|password)=([^&#\s"]+)',
    re.IGNORECASE,
)

IN_LAYER = Words("{layer}: {why}", "{layer}：{why}")
NESTED = Words(
    'Write {section}.{name} as "{section}": {{"{name}": …}}.',
    '{section}.{name} 应写成 "{section}": {{"{name}": …}}。',
)
UNREADABLE = Words("{path} cannot be used: {why}", "无法使用 {path}：{why}")
BAD_LINE = Words(
    "{path}, line {line}: write NAME=value, with a plain = and plain, closed quotes.",
    "{path} 第 {line} 行：应写成 NAME=value，等号和引号用半角，引号要成对。",
)
NOT_AN_OBJECT = Words("{path} must hold a JSON object.", "{path} 的内容必须是 JSON 对象。")
NOT_A_LIST = Words(
    '{why}. A list is JSON, such as [123] or ["a", "b"].',
    '{why}。列表要写成 JSON，例如 [123] 或 ["a", "b"]。',
)
NO_KEY = Words(
    "No model is set up. Set ANTHROPIC_API_KEY, or run `guanjia` in a terminal.",
    "还没有配置模型。请设置 ANTHROPIC_API_KEY，或在终端里运行 `guanjia`。",
)


class BadSettings(Problem):
    """Ends a command with exit status 2."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_nested_delimiter="__",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        dotenv_filtering="only_existing",
        populate_by_name=True,
    )

    version: Literal[1] = 1  # of config.json's format
    api_key: SecretStr = Field(SecretStr(""), validation_alias=ALIASES["api_key"])
    base_url: str = Field("", validation_alias=ALIASES["base_url"])
    timezone: ZoneInfo | None = None  # by default, the machine's
    language: Annotated[Literal["auto", "en", "zh"], AnyCase] = "auto"
    model: ModelSettings = Field(default_factory=ModelSettings)
    turn: Limits = Field(default_factory=Limits)
    chats: ChatSettings = Field(default_factory=ChatSettings)
    telegram: TelegramSettings = Field(default_factory=TelegramSettings)
    feishu: FeishuSettings = Field(default_factory=FeishuSettings)
    approvals: ApprovalSettings = Field(default_factory=ApprovalSettings)
    shell: ShellSettings = Field(default_factory=ShellSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    jobs: JobSettings = Field(default_factory=JobSettings)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    delegate: DelegateSettings = Field(default_factory=DelegateSettings)
    mcp: McpSettings = Field(default_factory=McpSettings)
    voice: VoiceSettings = Field(default_factory=VoiceSettings)
    api: ApiSettings = Field(default_factory=ApiSettings)

    @field_validator("timezone", mode="before")
    @classmethod
    def _is_a_zone(cls, name: object) -> object:
        try:
            return ZoneInfo(name.strip()) if isinstance(name, str) else name
        except ZoneInfoNotFoundError, OSError, ValueError:  # "Asia" alone is a folder
            raise ValueError("write a zone's name, with its capitals, like Asia/Shanghai") from None

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> Any:
        # The file's values come in as arguments, and rank lowest.
        return sources["env_settings"], sources["dotenv_settings"], sources["init_settings"]

    @property
    def zone(self) -> ZoneInfo:
        from tzlocal import get_localzone

        return self.timezone or get_localzone()

    @property
    def has_model(self) -> bool:
        given = self.api_key or self.base_url or self.model.api_key or self.model.base_url
        return bool(given or self.model.preset in ("ollama", "llama.cpp"))

    def secrets(self) -> list[str]:
        return list(_secrets(self))


def find_home() -> Path:
    home = home_path().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        why = UNREADABLE.format(path=f"GUANJIA_HOME ({home})", why=error.strerror)
        raise BadSettings(why) from None
    return home


def load_settings(home: Path, file: str = "config.json") -> Settings:
    try:
        written = _written(home / file)
        ours = (name for name in os.environ if name.upper().startswith(PREFIX))
        typos = [
            *_misspelt_keys(home / file, written),
            *_misspelt_variables(home / ".env", (line.key or "" for line in _lines(home))),
            *_misspelt_variables("environment", ours),
        ]
        if typos:
            raise Problem(Words("\n".join(t.en for t in typos), "\n".join(t.zh for t in typos)))
        return Settings(_env_file=home / ".env", **written)
    except ValidationError as error:
        first = error.errors()[0]
        layer = layer_of(".".join(map(str, first["loc"])), layers(home, file))
        why = mistakes(Settings, error, layer)
        listed = first["type"] == "tuple_type"
        raise BadSettings(NOT_A_LIST.format(why=why) if listed else why) from None
    except SettingsError as error:
        raise BadSettings(NOT_A_LIST.format(why=error)) from None
    except OSError as error:
        raise BadSettings(UNREADABLE.format(path=error.filename, why=error.strerror)) from None
    except Problem as problem:
        raise BadSettings(problem.words) from None


def save_settings(home: Path, values: Json) -> None:
    """Secrets go to .env and the rest to config.json, both private. An empty value is removed."""
    written, names = _written(home / "config.json"), {variable(key) for key in values}
    kept = (line for line in _lines(home) if (line.key or "").upper() not in names)
    lines = [line.original.string.rstrip("\n") for line in kept]
    for key, value in values.items():
        *sections, name = key.split(".")
        section = written
        for part in sections:
            section = section.setdefault(part, {})
        section.pop(name, None)
        section.pop(variable(key), None)
        if value and isinstance(value, SecretStr):
            text = json.dumps(value.get_secret_value(), ensure_ascii=False)
            lines.append(f"{variable(key)}={text}")
        elif value:
            section[name] = value
    written = {"version": 1} | {name: value for name, value in written.items() if value != {}}
    text = json.dumps(written, ensure_ascii=False, indent=2)
    write_atomically(home / ".env", "".join(f"{line}\n" for line in lines), 0o600)
    write_atomically(home / "config.json", f"{text}\n", 0o600)


def layers(home: Path, file: str = "config.json") -> dict[str, set[str]]:
    """The keys that each layer sets, the strongest layer first."""
    sources = {
        "environment": EnvSettingsSource(Settings)(),
        ".env": DotEnvSettingsSource(Settings, env_file=home / ".env")(),
        file: _written(home / file),
    }
    return {layer: {_unaliased(key) for key in flat(source)} for layer, source in sources.items()}


def layer_of(key: str, layers: Mapping[str, set[str]]) -> str:
    key = _unaliased(key)
    found = (layer for layer, keys in layers.items() if any(_related(key, k) for k in keys))
    return next(found, "default")


def model_is_chosen(home: Path, settings: Settings) -> bool:
    """An address alone in the environment may be there for another program."""
    model = settings.model
    if settings.api_key or model.api_key or model.base_url or model.preset:
        return settings.has_model
    return layer_of("base_url", layers(home)) in (".env", "config.json")


def shown(settings: Settings) -> Json:
    """Every value as JSON, by dotted key, with no secret."""
    secrets = Secrets(settings.secrets())

    def show(value: object) -> object:
        if isinstance(value, SecretStr):
            return MASK if value else ""
        text = secrets.scrub(to_json(value, fallback=str).decode())
        return json.loads(IN_URL.sub(lambda m: m[0].replace(m[m.lastindex or 0], MASK), text))

    return {key: show(value) for key, value in flat(settings).items()}


def flat(section: BaseModel | Json, prefix: str = "") -> Json:
    """Values by dotted key. In a model, a table such as `model.prices` is one value."""
    inner = BaseModel if isinstance(section, BaseModel) else dict
    found: Json = {}
    for name, value in dict(section).items():
        key = prefix + name
        found |= flat(value, f"{key}.") if isinstance(value, inner) else {key: value}
    return found


def variable(key: str) -> str:
    return ALIASES.get(key) or PREFIX + key.upper().replace(".", "__")


def _keys(shape: type[BaseModel] = Settings, prefix: str = "") -> Iterator[str]:
    for name, field in shape.model_fields.items():
        inner = field.annotation
        inner = get_args(inner)[0] if isinstance(inner, UnionType) else inner  # `Section | None`
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from _keys(inner, f"{prefix}{name}.")
        else:
            yield prefix + name


def _unaliased(key: str) -> str:
    return next((name for name, alias in ALIASES.items() if alias == key), key)


def _related(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or other.startswith(f"{one}.")


def _nearest(key: str, cutoff: float) -> str | None:
    """A name in the wrong section is found too."""
    key, known = key.lower(), list(_keys())
    close = difflib.get_close_matches(key, known, 1, cutoff)
    return next(iter(close or [k for k in known if k.endswith("." + key.split(".")[-1])]), None)


def _misspelt_keys(path: Path, written: Json) -> Iterator[Words]:
    known = list(_keys())
    for key in written.keys() & known:
        if "." in key:
            section, _, name = key.partition(".")
            yield IN_LAYER.format(layer=path, why=NESTED.format(section=section, name=name))
    empty = (name for name, section in written.items() if section == {})
    for key in map(_unaliased, [*flat(written), *empty]):
        if not any(_related(key, other) for other in known):
            near = _nearest(key, 0.6)
            why = NEAREST.format(key=key, near=near) if near else UNKNOWN.format(key=key)
            yield IN_LAYER.format(layer=path, why=why)


def _misspelt_variables(layer: object, names: Iterable[str]) -> Iterator[Words]:
    """Others may use the prefix, as Kubernetes does, so only what looks like a setting counts."""
    known = list(_keys())
    for name in names:
        ours, bare = name.upper().startswith(PREFIX), name.upper().removeprefix(PREFIX)
        key = bare.removeprefix("ANTHROPIC_").lower().replace("__", ".")
        if name.upper() in ALIASES.values() or (ours and any(_related(key, k) for k in known)):
            continue
        if ours and "." in key:
            near = _nearest(key, 0.6)
        else:  # a bare LANGUAGE or API_KEY is some other program's
            marked = ours or bare.startswith("ANTHROPIC_")
            close = difflib.get_close_matches(
                key, [k for k in known if marked or "." in k], 1, 0.85
            )
            if not (near := next(iter(close), None)):
                continue
        why = NEAREST.format(key=name, near=variable(near)) if near else UNKNOWN.format(key=name)
        yield IN_LAYER.format(layer=layer, why=why)


def _written(path: Path) -> Json:
    written = read_json(path) if path.exists() else {}
    if not isinstance(written, dict):
        raise Problem(NOT_AN_OBJECT.format(path=path))
    if isinstance(version := written.get("version"), int) and version > 1:
        raise Problem(NEWER.format(path=path))
    return written


def _lines(home: Path) -> list[Binding]:
    """python-dotenv would pass over a line that it cannot read."""
    path = home / ".env"
    lines = list(parse_stream(io.StringIO(read_text(path) if path.exists() else "")))
    for line in lines:
        curly = (line.value or "").startswith(tuple("“”‘’"))
        if line.error or curly or (line.key and (line.value is None or not line.key.isascii())):
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise Problem(BAD_LINE.format(path=path, line=number))
    return lines


def _secrets(value: object) -> Iterator[str]:
    """With those in addresses, such as a proxy's password."""
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, str):
        yield from map("".join, IN_URL.findall(value))
    elif isinstance(value, BaseModel):
        for _, inner in value:
            yield from _secrets(inner)
