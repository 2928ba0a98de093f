"""Reads `mcp.json` as people paste it from other products. A bad entry costs only itself."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal
from unicodedata import normalize
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from approvals.names import Chats
from brain.checking import TWICE, check, read_json
from brain.context import Agent
from brain.storage import NEWER
from brain.values import Frozen, Section, id_from
from brain.words import Problem, Words

MAX_SERVERS = 200
PREFIX = "mcp__"

# Other products' names for our keys, and keys of theirs that mean nothing here.
ALIASES = {
    **dict.fromkeys(("serverurl", "httpurl", "baseurl"), "url"),
    **dict.fromkeys(("transport", "transporttype"), "type"),
    **dict.fromkeys(("disabledtools", "excludetools"), "exclude"),
    **dict.fromkeys(("enabledtools", "includetools"), "tools"),
    "isactive": "enabled",
    "readonly": "read_only",
}
IGNORED = ("autoapprove", "alwaysallow", "trust", "timeout", "description", "name", "comment")

# They hide nothing, and are words that ordinary texts and tools' names hold.
STOCK_PASSWORDS = ("password", "postgres", "postgresql", "changeme", "clickhouse", "database")

NO_SERVERS = Words(
    '{path} must hold {{"mcpServers": {{"NAME": {{...}}}}}}, with at most 200 servers.',
    '{path} 的内容应为 {{"mcpServers": {{"名称": {{...}}}}}}，最多 200 个服务。',
)

_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}")
_LABEL = r"(?:key|token|secret|pass(?:word|wd)?|pwd|auth|authorization|cookie|bearer)"
_LABELLED = re.compile(rf"(?i){_LABEL}[\"']?[=: ]+[\"']?(?:bearer |basic )?([^\s&\"']+)")
_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_RANDOM = re.compile(r"(?<![a-zA-Z])(?=[a-zA-Z]*\d)[a-zA-Z\d]{20,}")
_ORDINARY = re.compile(r"[a-zA-Z_/, .-]*|[\d.:-]*|\w+://\S*|\w+\.UTF-8")


def _expand(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1].startswith(("ANTHROPIC_", "GUANJIA_")):
            raise ValueError(f"{found[1]} is guanjia's own, and is not handed on")
        if (given := os.environ.get(found[1]) or found[2]) is None:
            raise ValueError(f"the variable {found[1]} is not set")
        return given

    text = _VARIABLE.sub(value, text)
    return f"{Path.home()}{text[1:]}" if text == "~" or text.startswith("~/") else text


def _one_line(value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise ValueError("a header must be one line of ASCII")
    return value


def _transport(name: object) -> object:
    name = re.sub(r"[_-]?streamable[_-]?", "", str(name).lower())
    return {"local": "stdio", "remote": "http"}.get(name, name)


Text = Annotated[
    str,
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value),
    AfterValidator(_expand),
]
Trimmed = Annotated[Text, AfterValidator(str.strip)]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda v: [v] if isinstance(v, str) else v),
    # No name holds a space or a comma, and an `exclude` that matches nothing would not say so.
    AfterValidator(lambda v: tuple(re.findall(r"[^\s,、]+", normalize("NFKC", " ".join(v))))),
]


class _Switch(Frozen):
    disabled: bool = False
    enabled: bool = True


class Server(Section):
    type: Annotated[Literal["stdio", "http", "sse"] | None, BeforeValidator(_transport)] = None
    command: Trimmed = ""
    args: tuple[Text, ...] = ()
    env: dict[str, Text] = Field(default_factory=dict)
    cwd: Text = ""
    url: Trimmed = Field("", validate_default=True)
    headers: dict[str, Annotated[Trimmed, AfterValidator(_one_line)]] = Field(default_factory=dict)
    credentials: Names = ()
    tools: Names = ("*",)
    exclude: Names = ()
    read_only: bool | Names = False  # true trusts the server's own hints
    chats: Chats = ()
    agents: Names = ()

    @field_validator("url")
    @classmethod
    def _one_way(cls, url: str, known: ValidationInfo) -> str:
        if "command" in known.data and bool(known.data["command"]) == bool(url):
            raise ValueError("give either a command or a url")
        if url and not re.fullmatch(r"https?://[^\s/]\S*", url):
            raise ValueError("it must start with http:// or https://, and hold no space")
        return url

    @property
    def key(self) -> str:
        """Changes with what is run, and not with who may use it."""
        launch = self.command, self.args, self.env, self.cwd, self.url, self.headers, self.type
        return id_from(*launch, self.credentials)

    def offers(self, tool: str) -> bool:
        return _among(tool, self.tools) and not _among(tool, self.exclude)

    def only_reads(self, tool: str, hint: bool) -> bool:
        trusted = self.read_only
        return trusted and hint if isinstance(trusted, bool) else _among(tool, trusted)

    def lends(self, tool: str, agent: Agent) -> bool:
        """A subagent or a job must be named, or name the tool: a bare * does not."""
        if agent.name == "main" and not agent.job and not agent.parent:
            return True
        asked = tuple(pattern for pattern in agent.tools or () if pattern.startswith(PREFIX))
        named = any(_among(name, self.agents) for name in (agent.name, agent.job) if name)
        return named or _among(tool, asked)

    def secrets(self) -> set[str]:
        return set(self._candidates()).difference(STOCK_PASSWORDS)

    def _candidates(self) -> Iterator[str]:
        """Not paths or plain words: masking "production" would garble every text that has it."""
        for name, value in (*self.env.items(), *self.headers.items()):
            telling = re.search(rf"(?i){_LABEL}$", name) or not _ORDINARY.fullmatch(value)
            if telling and not (
                value.startswith("/") and Path(value.split(":")[0]).parent.is_dir()
            ):
                yield value
                yield from re.findall(r"(?i)^(?:bearer|basic|token) (.+)", value)
        everything = " ".join([self.url, *self.args, *self.env.values(), *self.headers.values()])
        for found in (*_LABELLED.findall(everything), *_PASSWORD.findall(everything)):
            yield from () if found.startswith(("/", "-")) else (found, unquote(found))
        yield from _RANDOM.findall(everything)


@dataclass(frozen=True)
class Config:
    servers: dict[str, Server] = field(default_factory=dict)
    faults: list[Words] = field(default_factory=list)


def read_config(path: Path) -> Config:
    """Raises Problem where the whole file is unusable."""
    data = read_json(path)
    top = {key.lower(): value for key, value in data.items()} if isinstance(data, dict) else {}
    if top.get("version", 1) != 1:
        raise Problem(NEWER.format(path=path))
    entries = top.get("mcpservers", top.get("servers"))
    if not isinstance(entries, dict) or len(entries) > MAX_SERVERS:
        raise Problem(NO_SERVERS.format(path=path))
    config = Config()
    for written, entry in entries.items():
        name = re.sub(r"[^\w-]+|_{2,}", "-", written.casefold())[-48:].strip("-_") or "server"
        try:
            if name in config.servers:
                raise Problem(TWICE.format(path=path, key=name))
            source = f"{path.name}, {name}"
            if (ours := _in_our_words(entry or {}, source)) is not None:
                config.servers[name] = check(Server, ours, source)
        except Problem as problem:
            config.faults.append(problem.words)
    return config


def _in_our_words(entry: Any, source: str) -> Any:
    """None for an entry that is switched off."""
    if not isinstance(entry, dict):
        return entry
    ours = {ALIASES.get(k.lower(), k.lower()): v for k, v in entry.items() if v is not None}
    switch = check(_Switch, ours, source)
    if switch.disabled or not switch.enabled:
        return None
    return {k: v for k, v in ours.items() if k not in (*IGNORED, *_Switch.model_fields)}


def _among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)
