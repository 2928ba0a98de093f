"""`commands/NAME.md` is a prompt that /NAME sends in the words of whoever typed it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from approvals.names import Chats
from brain.checking import check
from brain.commands import Command
from brain.context import Context
from brain.ops import Message
from brain.values import Frozen
from brain.words import Problem, Words
from skills.library.pages import Parsed, checked_name, names_in, read_page, split_page
from skills.library.skill import EMPTY
from skills.sharing import reaches

TAKEN = Words("{path}: /{name} exists already.", "{path}：/{name} 已存在。")


class _Head(Frozen):
    description: str = ""
    chats: Chats = ()


@dataclass(frozen=True)
class Prompt:
    name: str
    help: str
    body: str
    chats: tuple[str, ...]

    @classmethod
    def at(cls, path: Path) -> Prompt:
        fields, body = split_page(read_page(path), path, required=False)
        head = check(_Head, fields, path)
        if not body:
            raise Problem(EMPTY.format(path=path))
        checked_name(path.stem, path)
        # Without a description the text stays private: Telegram shows its menu to everyone.
        help = " ".join(head.description.split())[:200] or path.stem
        return cls(path.stem.casefold(), help, body, head.chats)

    async def run(self, context: Context, arguments: str) -> Message:
        if "$ARGUMENTS" in self.body:
            return Message(by=context.requester, words=self.body.replace("$ARGUMENTS", arguments))
        return Message(by=context.requester, words=f"{self.body}\n\n{arguments}".strip())


class Prompts:
    def __init__(self, home: Path, taken: Callable[[Context], Collection[str]]) -> None:
        self._folder, self._taken = home / "commands", taken
        self._prompts = Parsed(Prompt.at)

    def __call__(self, context: Context) -> list[Command]:
        return [
            Command(prompt.name, Words(prompt.help, prompt.help), prompt.run)
            for prompt in self._read(context)
            if isinstance(prompt, Prompt) and reaches(prompt.chats, context)
        ]

    def faults(self, context: Context) -> list[Words]:
        return [fault for fault in self._read(context) if isinstance(fault, Words)]

    def _read(self, context: Context) -> list[Prompt | Words | None]:
        paths = [f"{self._folder}/{n}" for n in names_in(self._folder) if n.lower()[-3:] == ".md"]
        taken = set(self._taken(context) if paths else ())
        found = []
        for path in paths:
            if isinstance(prompt := self._prompts.get(path), Prompt):
                name = prompt.name
                prompt = TAKEN.format(path=path, name=name) if name in taken else prompt
                taken.add(name)
            found.append(prompt)
        return found
