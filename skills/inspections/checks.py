"""The kinds of check, as an inspection file writes them."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from brain.values import Json, Section
from brain.words import Problem
from skills.github.client import API
from skills.inspections.findings import Severity, fingerprint
from skills.web.links import parse

ERRORS = (
    r"(?i)\b(?:error|fatal|panic|crit|critical|emerg|severe|exception)\b"
    r"|(?-i:Error|Exception)\b|错误|异常|失败"
)


def _url(text: str) -> str:
    try:
        return str(parse(text))
    except Problem as problem:
        raise ValueError(problem) from None


def _regex(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression ({error})") from None


def _unit(unit: str) -> BeforeValidator:
    """People write the unit after a number."""
    return BeforeValidator(lambda value: re.sub(rf"\s*(?:{unit})$", "", str(value)))


ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
Url = Annotated[str, AfterValidator(_url)]
Regex = Annotated[str, AfterValidator(_regex)]
Percent = Annotated[float, Field(ge=1, le=100), _unit("%|％")]
Seconds = Annotated[float, Field(gt=0, le=3600), _unit("s|秒")]
Number = Annotated[float, Field(allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1)]


class BaseCheck(Section):
    kind: Any
    name: str = ""
    severity: Severity = "warning"
    after: int = Field(1, ge=1, le=100)  # failing runs in a row before it is a finding
    timeout: Seconds = 30

    @model_validator(mode="before")
    @classmethod
    def _separated(cls, fields: Any) -> Any:
        """To YAML `run: a，max：3` is one value, and the check would pass without its limit."""
        if found := re.search(rf"，\s*({'|'.join(cls.model_fields)})：", str(fields)):
            raise ValueError(f"type a plain comma before {found[1]}, and a plain colon after it")
        return fields

    @property
    def target(self) -> str:
        return ""

    @property
    def title(self) -> str:
        return self.name or " ".join(f"{self.kind} {self.target}".split())

    @property
    def key(self) -> str:
        """Its findings, cursor and trend survive a change of limits, but not of target."""
        return fingerprint(self.kind, self.target, self.name)


class UrlCheck(BaseCheck):
    url: Url
    credential: str = ""

    @property
    def target(self) -> str:
        return self.url


class HttpCheck(UrlCheck):
    kind: Literal["http"]
    severity: Severity = "critical"
    timeout: Seconds = 10
    status: Annotated[tuple[Annotated[int, Field(ge=200, le=599)], ...], ONE_OR_MORE] = ()
    contains: Text = ""
    max_ms: Annotated[int, Field(gt=0), _unit("ms")] | None = None

    @property
    def title(self) -> str:
        return self.name or self.url


class PageCheck(UrlCheck):
    kind: Literal["page"]
    severity: Severity = "info"
    ignore: Regex = ""


class FeedCheck(UrlCheck):
    kind: Literal["feed"]
    severity: Severity = "info"


class TlsCheck(BaseCheck):
    kind: Literal["tls"]
    host: Url
    days: int = Field(14, ge=1)
    ca: str = ""  # a PEM file that is trusted in place of the system's authorities

    @property
    def target(self) -> str:
        return parse(self.host).raw_authority


class DiskCheck(BaseCheck):
    kind: Literal["disk"]
    path: Text = "/"
    max_percent: Percent = 90

    @property
    def target(self) -> str:
        return self.path


class MemoryCheck(BaseCheck):
    kind: Literal["memory"]
    max_percent: Percent = 90


class LoadCheck(BaseCheck):
    kind: Literal["load"]
    max_per_cpu: Number = Field(2, ge=0)


class CommandCheck(BaseCheck):
    kind: Literal["command"]
    run: Text
    ssh: str = Field("", pattern=r"^\w[\w.@:/\[\]-]*$")
    credential: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    contains: Text = ""
    min: Number | None = None  # with either limit, the output is a number
    max: Number | None = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @property
    def target(self) -> str:
        return f"{self.ssh}: {self.run}" if self.ssh else self.run


class LogCheck(BaseCheck):
    kind: Literal["log"]
    timeout: Seconds = 120
    path: Text
    match: Regex = ERRORS
    ignore: Regex = ""

    @property
    def target(self) -> str:
        return self.path


class RepoCheck(BaseCheck):
    timeout: Seconds = 120
    repo: str = Field(pattern=r"^\w[\w-]*/[\w.-]*\w[\w.-]*$")
    credential: str = ""
    api: Url = API

    @property
    def target(self) -> str:
        return self.repo


class CiCheck(RepoCheck):
    kind: Literal["github_ci"]
    branch: str = ""

    @property
    def target(self) -> str:
        return f"{self.repo} {self.branch}"


class ReviewsCheck(RepoCheck):
    kind: Literal["github_prs"]
    severity: Severity = "info"
    hours: Annotated[float, Field(ge=0, le=10_000), _unit("h")] = 24


class IssuesCheck(RepoCheck):
    kind: Literal["github_issues"]
    severity: Severity = "info"


class PluginCheck(BaseCheck):
    kind: Literal["plugin"]
    use: Text
    options: Json = Field(default_factory=dict)

    @property
    def target(self) -> str:
        return f"{self.use} {self.options or ''}"


NetworkCheck = HttpCheck | PageCheck | FeedCheck | TlsCheck | CiCheck | ReviewsCheck | IssuesCheck
Check = NetworkCheck | DiskCheck | MemoryCheck | LoadCheck | CommandCheck | LogCheck | PluginCheck
