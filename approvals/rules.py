"""What policy.json holds."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from approvals import patterns
from approvals.bash import Simple, read_line
from approvals.names import FILE, SHELL, Chats, family_of, permission_named
from brain.gate import Action, Grant
from brain.values import Section

Mode = Literal["ask", "workspace", "never-ask"]

DEFAULT = "default"  # what an amendment amends when no rule asked

_ScopeName = Annotated[str, Field(pattern=r"^(owner|(group|dm)-[\w-]+)$")]
_AnyCase = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)


class Rule(Section):
    permission: str = Field(pattern=r"^\S+$")
    pattern: str = Field(max_length=20_000)
    action: Annotated[Action, _AnyCase]
    chats: Chats = ()  # where an allow holds for members too
    match: tuple[str, ...] = ()
    not_match: tuple[str, ...] = ()
    note: str = ""
    amends: str = ""  # makes it an amendment: the `key` of the rule that asked, or DEFAULT
    files: dict[str, str] | None = None  # it lapses once these workspace files have changed
    by: str = ""
    at: str = ""

    @property
    def key(self) -> str:
        return f"{self.permission} {self.pattern}"

    @property
    def id(self) -> str:
        """Unlike its number, this still names the same rule after another has been removed."""
        return "r" + hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:5]

    def governs(self, permission: str) -> bool:
        return patterns.fits(self.permission.casefold(), permission.casefold())

    def matches(self, subject: Simple | str) -> bool:
        if isinstance(subject, Simple):
            match = patterns.allows if self.action == "allow" else patterns.catches
            return match(self.pattern, subject)
        if self.pattern.startswith("~/"):
            return patterns.fits(f"{Path.home().resolve()}{self.pattern[1:]}", subject)
        if self.action == "allow":
            return patterns.fits(self.pattern, subject)
        return patterns.fits(self.pattern.casefold(), subject.casefold())

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        """A rule that could never match would fail silently, so it is a mistake."""
        known = family_of(self.permission)
        if not self.amends:  # code wrote an amendment, from a call that did happen
            permission_named(self.permission)
            if re.search("[＊\u3000\xa0“”]", self.pattern):
                raise ValueError("a full-width star, space or quote: type * or a plain one")
            if known is FILE and not self.pattern.startswith(("/", "~/", "*")):
                raise ValueError("a file's pattern is its whole path: start with /, ~/ or */")
            fetches = self.permission.casefold() in ("web.fetch", "web.*")
            if fetches and re.match(r"[\w*.:-]+/", self.pattern):
                raise ValueError("a fetch's pattern is a host such as example.com, not a URL")
        if self.action != "allow" and (self.chats or self.amends or self.files):
            raise ValueError("chats, amends and files belong only in an allow")
        if known is SHELL and self.action != "allow":
            words = patterns.words_of(self.pattern)
            if not words or {"|", "||", "&&", ";"} & set(words):
                raise ValueError("a shell pattern is one command, with its quotes closed")
        for wanted, examples in (True, self.match), (False, self.not_match):
            for example in examples:
                subjects = read_line(example).commands if known is SHELL else [example]
                if any(map(self.matches, subjects)) != wanted:
                    verb = "does not match" if wanted else "matches"
                    raise ValueError(f"the pattern {verb} its example {example!r}")
        return self


def amendment(grant: Grant) -> Rule:
    return Rule.model_validate({"amends": DEFAULT, **grant.model_dump(), "action": "allow"})


class ScopePolicy(Section):
    mode: Annotated[Mode, _AnyCase] = "ask"
    folders: tuple[str, ...] = ()


class Policy(Section):
    version: Literal[1] = 1
    rules: tuple[Rule, ...] = ()
    scopes: dict[_ScopeName, ScopePolicy] = Field(default_factory=dict)

    def of(self, scope: str) -> ScopePolicy:
        return self.scopes.get(scope) or ScopePolicy()
