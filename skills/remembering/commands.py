"""/remember, /memory, /forget and /share, and memory's line in /status."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from brain.commands import Command
from brain.context import Context
from brain.people import OWNER_SCOPE, Place, is_group, scope_of
from brain.words import Problem, Words
from skills.remembering.memories import Memories
from skills.remembering.showing import listed
from skills.remembering.tools import remember_words

if TYPE_CHECKING:
    from memory.facts import Fact

FACTS_SHOWN, HITS_SHOWN, LINE_CHARS = 40, 8, 160

REMEMBERED = Words("Remembered as {id}.", "已记住，编号 {id}。")
NOTHING = Words("Nothing found in this chat's memory.", "这个聊天的记忆里没有找到。")
LATEST = Words(
    "{facts}\n\nThe latest {shown} of {count}. /memory <words> searches, /forget <id> forgets.",
    "{facts}\n\n共 {count} 条，以上是最近 {shown} 条。/memory <关键词> 搜索，/forget <编号> 遗忘。",
)
FORGET_HOW = Words("Use /forget <id or words>.", "用法：/forget <编号或关键词>。")
WHICH = Words(
    "Nothing is forgotten yet. Say which with /forget <id>:\n{found}",
    "还没有遗忘任何内容。请用 /forget <编号> 指明：\n{found}",
)
NOT_YOURS = Words(
    "In a group, members can forget only what they had remembered themselves.",
    "在群里，成员只能遗忘自己让我记住的内容。",
)
FORGOTTEN = Words(
    "Forgot {facts} fact(s) and {records} message(s) or note(s); they will not be recalled or "
    "learned again. The journals, the git history of memory/ and backups still hold the words.",
    "已遗忘 {facts} 条记忆和 {records} 条消息或笔记，今后不会再被想起或重新记住。"
    "聊天日志、memory/ 的 git 历史和备份里仍保留原文。",
)
SHARE_HOW = Words(
    "Use /share <id> <all, off, or a group's name>. Groups: {groups}",
    "用法：/share <编号> <all、off 或群名>。已启用的群：{groups}",
)
SHARED = Words("Now shared with {whom}: {text}", "已共享给{whom}：{text}")
EVERY_CHAT, NO_CHAT = (
    Words("every chat", "所有聊天"),
    Words("Now private: {text}", "已取消共享：{text}"),
)
STATUS = Words("Memory: {count} facts. {search}", "记忆：{count} 条。{search}")


@dataclass
class MemoryCommands:
    memories: Memories
    groups: Callable[[], Mapping[Place, str]]

    def __post_init__(self) -> None:
        self._keeper = self.memories.keeper

    def commands(self) -> list[Command]:
        def command(name: str, help: Words, work: Callable[[Context, str], Words | str]) -> Command:
            async def run(context: Context, text: str) -> Words | str:
                await self.memories.feed(context.scope)
                return await self._keeper.run(lambda: work(context, text.strip()))

            return Command(name, help, run)

        return [
            command("remember", Words("Remember these words", "记住这句话"), self._remember),
            command("memory", Words("List or search memory", "查看或搜索记忆"), self._list),
            command("forget", Words("Forget something", "遗忘一条记忆"), self._forget),
            Command("share", Words("Share a fact", "共享一条记忆"), self._share, "private"),
        ]

    async def status(self) -> Words:
        def look() -> Words:
            store, search = self._keeper.store, self._keeper.recall.embeddings.status()
            lines = [STATUS.format(count=len(store.facts(OWNER_SCOPE)), search=search)]
            lines += store.files(OWNER_SCOPE).broken()[:3]
            return Words("\n".join(w.en for w in lines), "\n".join(w.zh for w in lines))

        return await self._keeper.run(look)

    def _remember(self, context: Context, text: str) -> Words:
        return REMEMBERED.format(id=remember_words(self._keeper, context, text).id)

    def _list(self, context: Context, query: str) -> Words | str:
        if query:
            hits = self._keeper.recall.search(context.scope, query, HITS_SHOWN)
            return listed((hit.record for hit in hits), LINE_CHARS) or NOTHING
        facts = self._keeper.store.facts(context.scope, shared=True)
        active = [fact for fact in facts if fact.status == "active" and not fact.logged]
        shown = sorted(active, key=lambda fact: fact.last_seen)[-FACTS_SHOWN:]
        counts = {"shown": len(shown), "count": len(active)}
        return LATEST.format(facts=_lines(shown), **counts) if shown else NOTHING

    def _forget(self, context: Context, text: str) -> Words:
        from memory.store import NoSuch
        from memory.terms import fold

        if not (text := text.strip("[]【】 ")):
            raise Problem(FORGET_HOW)
        store, scope, person = self._keeper.store, context.scope, context.requester
        facts = store.facts(scope)
        meant = [fact for fact in facts if text in (fact.id, f"{scope}/{fact.id}")]
        meant = meant or [fact for fact in facts if fold(text) in fold(fact.text)]
        if len(meant) > 1:
            return WHICH.format(found=_lines(meant[-FACTS_SHOWN:]))
        if is_group(scope) and person.role == "member" and not (meant and meant[0].by == person.id):
            raise Problem(NOT_YOURS)
        try:
            erased = store.forget(scope, meant[0].id if meant else text)
        except NoSuch:
            found = self._list(context, text)
            return WHICH.format(found=found) if isinstance(found, str) else found
        return FORGOTTEN.format(facts=len(erased.facts), records=len(erased.records))

    async def _share(self, context: Context, text: str) -> Words:
        id, whom = [*text.split(maxsplit=1), "", ""][:2]
        groups, word = self.groups(), whom.strip().casefold()
        named = [p for p, name in groups.items() if word in (name.casefold(), p.chat.casefold())]
        if word not in ("all", "off") and len(named) != 1:
            choices = ", ".join(f"{name} ({place.chat})" for place, name in groups.items())
            raise Problem(SHARE_HOW.format(groups=choices or "-"))

        def share() -> Words:
            store = self._keeper.store
            if word == "off":
                return NO_CHAT.format(text=store.share(id, ()).text)
            fact = store.files(OWNER_SCOPE).get(id.removeprefix(f"{OWNER_SCOPE}/"))
            reader = word if word == "all" else scope_of(named[0], context.requester)
            fact = store.share(id, dict.fromkeys([*(fact.shared if fact else ()), reader]))
            return SHARED.format(whom=EVERY_CHAT if word == "all" else whom, text=fact.text)

        return await self._keeper.run(share)


def _lines(facts: list[Fact]) -> str:
    return "\n".join(
        f"- [{fact.id}] {'↗ ' * bool(fact.shared)}{' '.join(fact.text.split())[:LINE_CHARS]}"
        for fact in facts
    )
