"""Named secrets that tools use for the owner. A model learns their names, never their values."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from brain.checking import check, read_json
from brain.context import Context
from brain.gate import Touch
from brain.people import OWNER_SCOPE, Place, Requester, Scope, scope_of
from brain.secrets import MIN_LENGTH, Secrets
from brain.storage import NEWER, write_atomically
from brain.values import Section
from brain.words import Problem, Words

VERSION = 1
MAX_VALUE_CHARS = 64_000

NO_SUCH = Words(
    "There is no credential {name!r} here. The owner adds one with `guanjia credentials add`.",
    "这里没有名为 {name!r} 的凭据。主人可以用 `guanjia credentials add` 添加。",
)
EXISTS = Words(
    "The credential {name!r} exists. Add --replace to change it.",
    "凭据 {name!r} 已存在。如需更改，请加上 --replace。",
)
ELSEWHERE = Words(
    "The credential {name!r} is not sent to {origin}. Its hosts: {hosts}.",
    "凭据 {name!r} 不能发往 {origin}。它绑定的主机：{hosts}。",
)
CLASH = Words("Two of these credentials set {env}.", "有两个凭据都要设置 {env}。")
FOR_COMMAND = Words(
    "Gives the credential {name} (hosts: {hosts}) to this command, which could send it elsewhere.",
    "把凭据 {name}（主机：{hosts}）交给这条命令；命令也可能把它发往别处。",
)
FOR_REQUEST = Words(
    "Sends the credential {name} (hosts: {hosts}).", "发送凭据 {name}（主机：{hosts}）。"
)
NONE = Words("none", "无")

# In a file: what follows a name such as "password", and long runs such as the lines of a key.
_LABELLED = re.compile(
    r"""(?i)(?:token|pass(?:word|wd|phrase)?|pwd|secret|key(?:-data)?|auth)["']?[ \t:=]+"""
    r"""(?:"([^"\n]+)"|'([^'\n]+)'|(\S+))|://[^\s:/@]{0,200}:([^\s/@]+)@"""
)
_RUN = re.compile(r"[A-Za-z0-9+/_-]{24,}=*")


def origin_of(url: str) -> str:
    """Scheme, host and port in one spelling. Raises ValueError."""
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    usual = parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme))
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" + ("" if usual else f":{parts.port}")


def _origin(host: str) -> str:
    origin = origin_of(host if "://" in host else f"https://{host}")
    if not re.fullmatch(r"https?://((\*\.(?=[\w-]+\.))?[\w.-]+|\[[\da-f:.]+\])(:\d+)?", origin):
        raise ValueError("write a host like api.example.com, *.example.com or http://nas:8080")
    return origin


def _scope(name: str) -> str:
    if not re.fullmatch(r"owner|(telegram|feishu):[\w-]+", name):
        raise ValueError("write owner, or a chat's address such as feishu:oc_123")
    return name


class Credential(Section):
    """A command finds the value, or a file's path, in `env`. A request carries it in `header`."""

    name: str = Field(pattern=r"^\w[\w.-]{0,63}$")
    kind: Literal["token", "header", "file"] = "token"
    value: str = Field(repr=False, max_length=MAX_VALUE_CHARS)
    env: str = Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    header: str = Field("Authorization", pattern=r"^[A-Za-z0-9_-]+$")
    hosts: tuple[Annotated[str, AfterValidator(_origin)], ...] = ()
    scopes: tuple[Annotated[str, AfterValidator(_scope)], ...] = (OWNER_SCOPE,)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if len(self.value) < MIN_LENGTH:
            raise ValueError(f"a value under {MIN_LENGTH} characters cannot be masked")
        if self.kind != "file" and not self.value.isprintable():
            raise ValueError("the value must be one line, with no invisible characters")
        if self.kind == "header" and not self.hosts:
            raise ValueError("a header needs at least one host")
        if self.kind != "file" and self.hosts and not self.value.isascii():
            raise ValueError("a value that is sent to a host must be ASCII")
        return self

    def serves(self, scope: Scope) -> bool:
        someone = Requester(id="", name="", role="member")
        places = (Place(chat=chat, group=group) for chat in self.scopes for group in (True, False))
        return scope in self.scopes or any(scope_of(place, someone) == scope for place in places)

    def headers(self, url: str) -> dict[str, str]:
        """Empty unless the URL is on a bound host, so ask again at each redirect."""
        origin = origin_of(url)
        patterns = (re.escape(host).replace(r"\*", r"[\w.-]+") for host in self.hosts)
        if self.kind == "file" or not any(re.fullmatch(p, origin) for p in patterns):
            return {}
        return {self.header: f"Bearer {self.value}" if self.kind == "token" else self.value}

    @property
    def where(self) -> Words:
        hosts = ", ".join(host.removeprefix("https://") for host in self.hosts)
        return Words(hosts, hosts) if hosts else NONE

    def telling_parts(self) -> list[str]:
        """All that must be masked: a command may print just one field or line of the value."""
        labelled = [part for found in _LABELLED.findall(self.value) for part in found]
        runs = [run for run in _RUN.findall(self.value) if re.search(r"\d", run)]
        words = re.split(r"[\s;=]+", self.value) if self.kind == "header" else []
        return [self.value.strip(), *labelled, *runs, *words]


class _Stored(Section):
    version: Literal[1]
    credentials: tuple[Credential, ...]


@dataclass(frozen=True)
class Loan:
    """What one command gets."""

    env: Mapping[str, str]
    files: tuple[Path, ...]  # a sandbox must let the command read these


class Vault:
    def __init__(self, home: Path, secrets: Secrets) -> None:
        self._path = home / "credentials.json"
        self._lent = home / "credentials.lent"
        self._secrets = secrets
        self._stamp: object = None
        self._held: dict[str, Credential] = {}
        self._damage: Words | None = None
        self.refresh()

    def refresh(self) -> None:
        """See another process's changes, for one stat. A damaged file fails only its users."""
        stat = self._path.stat() if self._path.exists() else None
        stamp = stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if stamp == self._stamp:
            return
        self._stamp, self._held, self._damage = stamp, {}, None
        try:
            self._held = self._read()
        except Problem as problem:
            self._damage = problem.words
        for credential in self._held.values():
            self._secrets.add(*credential.telling_parts())

    def all(self) -> list[Credential]:
        self.refresh()
        if self._damage:
            raise Problem(self._damage)
        return list(self._held.values())

    def get(self, name: str, scope: Scope) -> Credential:
        """Another scope's credential is reported as if it did not exist."""
        for credential in self.all():
            if credential.name == name and credential.serves(scope):
                return credential
        raise Problem(NO_SUCH.format(name=name))

    def for_url(self, name: str, scope: Scope, url: str) -> Credential:
        """As `get`, but refuses a credential that would not be sent to the URL."""
        credential = self.get(name, scope)
        if not credential.headers(url):
            hosts = NONE if credential.kind == "file" else credential.where
            raise Problem(ELSEWHERE.format(name=name, origin=origin_of(url), hosts=hosts))
        return credential

    def touch(self, name: str, context: Context, url: str = "", command: str = "") -> Touch:
        """For sending it to a URL or giving it to a command. A lasting yes covers only that use."""
        scope = context.scope
        credential = self.for_url(name, scope, url) if url else self.get(name, scope)
        note = (FOR_REQUEST if url else FOR_COMMAND).format(name=name, hosts=credential.where)
        target = f"{name} {origin_of(url) if url else command}".strip()
        return Touch(
            permission="credential.use", target=target, reads=bool(url), note=note[context.language]
        )

    @contextmanager
    def lend(self, names: Iterable[str], scope: Scope) -> Iterator[Loan]:
        """The environment for one command. Its files are deleted on leaving."""
        env: dict[str, str] = {}
        files = []
        with ExitStack() as stack:
            for credential in [self.get(name, scope) for name in dict.fromkeys(names)]:
                if credential.env in env:
                    raise Problem(CLASH.format(env=credential.env))
                env[credential.env] = credential.value
                if credential.kind == "file":
                    self._lent.mkdir(mode=0o700, exist_ok=True)
                    folder = stack.enter_context(TemporaryDirectory(dir=self._lent))
                    files.append(Path(folder, credential.name))
                    files[-1].touch(0o600)
                    files[-1].write_bytes(credential.value.encode())
                    env[credential.env] = str(files[-1])
            yield Loan(env, tuple(files))

    async def brief(self, context: Context, /) -> Mapping[str, str]:
        """A Briefer: the names that this scope may use."""
        self.refresh()
        lines = [
            f"- {c.name}: {'a file whose path is ' * (c.kind == 'file')}in ${c.env}"
            + (f"; for {c.where.en}" if c.hosts else "")
            for c in self._held.values()
            if c.serves(context.scope)
        ]
        intro = "Name one in a shell or web_fetch call to use it. You never see the values."
        return {"credentials": "\n".join([intro, *lines])} if lines else {}

    def add(self, credential: Credential, *, replace: bool = False) -> None:
        with self._editing() as held:
            if credential.name in held and not replace:
                raise Problem(EXISTS.format(name=credential.name))
            held[credential.name] = credential

    def remove(self, name: str) -> None:
        with self._editing() as held:
            if not held.pop(name, None):
                raise Problem(NO_SUCH.format(name=name))
        for left_by_a_crash in self._lent.glob(f"*/{name}"):
            left_by_a_crash.unlink(missing_ok=True)

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Credential]]:
        from filelock import FileLock

        with FileLock(self._path.with_suffix(".lock")):
            held = self._read()
            yield held
            stored = _Stored(version=1, credentials=tuple(held.values()))
            write_atomically(self._path, stored.model_dump_json(indent=2), 0o600)
        self.refresh()

    def _read(self) -> dict[str, Credential]:
        if not self._path.exists():
            return {}
        data = read_json(self._path)
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise Problem(NEWER.format(path=self._path))
        return {c.name: c for c in check(_Stored, data, self._path).credentials}
