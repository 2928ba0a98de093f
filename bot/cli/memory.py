"""`guanjia memory`: import, search, list, forget and reindex. None of them needs a key."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from bot.cli.common import FAILED, AsJson, either, language, print_json, scope_named, setting_up
from brain.words import Words

if TYPE_CHECKING:
    from bot.settings import Settings
    from brain.people import Scope
    from memory.recall import Recall
    from memory.records import Record
    from memory.store import Store

app = typer.Typer()
memory = typer.Typer(help=either("What is remembered.", "管理记忆。"), no_args_is_help=True)
app.add_typer(memory, name="memory")

READING = Words("Checking", "正在检查")
INDEXING = Words("Indexing", "正在建立索引")
EMBEDDING = Words("Embedding", "正在计算语义向量")
IMPORTED = Words("Imported {added:,} new of {read:,}.", "共 {read:,} 条，新导入 {added:,} 条。")
REINDEXED = Words("The index holds {size:,} entries.", "索引现有 {size:,} 条。")
NOTHING = Words("Nothing found.", "没有找到。")
NO_QUERY = Words("Give a query, or --batch.", "请给出要搜索的内容，或使用 --batch。")
FORGOTTEN = Words(
    "Forgot {facts} fact(s) and {records} record(s). They will not be recalled or learned again. "
    "The chat's journal, the git history of memory/ and your backups still hold the words.",
    "已遗忘 {facts} 条记忆和 {records} 条记录，今后不会再被想起或重新记住。"
    "聊天日志、memory/ 的 git 历史和你的备份里仍保留原文。",
)

InScope = Annotated[str, typer.Option(help=either("Whose memory.", "哪个范围的记忆。"))]
Limit = Annotated[
    int, typer.Option(min=1, max=1000, help=either("How many at most.", "最多几条。"))
]


class Opened(NamedTuple):
    store: Store
    recall: Recall
    scope: Scope
    settings: Settings

    def say(self, words: Words, err: bool = False) -> None:
        typer.echo(words[language(self.settings)], err=err)

    @contextmanager
    def counting(self, doing: Words, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Progress on stderr: one line that is redrawn in a terminal, a line a second elsewhere."""
        from time import monotonic

        due, ending = monotonic(), "\r" if sys.stderr.isatty() else "\n"

        def show(done: int) -> None:
            nonlocal due
            if monotonic() >= due or done == total:
                due = monotonic() + 1
                count = f"{done:,}/{total:,}" if total else f"{done:,}"
                print(doing[language(self.settings)], count, end=ending, file=sys.stderr)

        yield show
        if ending == "\r":
            print("\033[K", end="", file=sys.stderr)

    def embed(self) -> None:
        self.recall.embeddings.load()
        with self.counting(EMBEDDING) as show:
            done = 0
            while step := self.recall.embed():
                show(done := done + step)
        self.warn()

    def warn(self) -> list[Words]:
        broken = self.store.files(self.scope).broken()
        for why in filter(None, [*broken, self.recall.embeddings.failure]):
            self.say(why, err=True)
        return broken


@contextmanager
def _opened(scope: str) -> Iterator[Opened]:
    from brain.secrets import Secrets
    from memory.recall import Recall
    from memory.store import Store

    named, (home, settings) = scope_named(scope), setting_up()
    store = Store(home, Secrets(settings.secrets()))
    try:
        yield Opened(store, Recall(store, settings.zone, settings.memory), named, settings)
    finally:
        store.close()


@memory.command("import", help=either("Import JSON Lines or Markdown.", "导入 JSONL 或 Markdown。"))
def import_(path: Path, scope: InScope = "owner", as_json: AsJson = False) -> None:
    from memory.importing import read_notes

    with _opened(scope) as it:
        read = 0
        with it.counting(READING) as show:  # all of it first, so that a mistake imports nothing
            for read, _ in enumerate(read_notes(path, it.scope, it.settings.zone), 1):
                if not read % 10_000:
                    show(read)
        with it.counting(INDEXING, read) as show:
            added = it.store.add(read_notes(path, it.scope, it.settings.zone), progress=show)
        it.embed()
        if as_json:
            print_json({"read": read, "added": added})
        else:
            it.say(IMPORTED.format(read=read, added=added))


@memory.command(help=either("Search by words, names and dates.", "按关键词、人名和日期搜索。"))
def search(
    query: Annotated[list[str] | None, typer.Argument()] = None,
    limit: Limit = 10,
    batch: Annotated[
        bool,
        typer.Option("--batch", help=either("A query per line of stdin.", "每行读入一个查询。")),
    ] = False,
    groups: Annotated[
        bool, typer.Option("--groups", help=either("Search groups too.", "同时搜索群聊。"))
    ] = False,
    scope: InScope = "owner",
    as_json: AsJson = False,
) -> None:
    if bool(query) == batch:
        raise typer.BadParameter(NO_QUERY[language()])
    with _opened(scope) as it:
        it.recall.embeddings.load(download=False)
        for line in [" ".join(query)] if query else sys.stdin:
            hits = it.recall.search(it.scope, line, limit, groups=groups)
            if as_json:
                print_json({"hits": [_data(h.record) | {"score": round(h.score, 3)} for h in hits]})
            else:
                typer.echo(
                    "\n".join(_line(h.record) for h in hits) or NOTHING[language(it.settings)]
                )
        it.warn()


@memory.command("list", help=either("List facts and the latest records.", "列出记忆和最近的记录。"))
def list_(limit: Limit = 20, scope: InScope = "owner", as_json: AsJson = False) -> None:
    with _opened(scope) as it:
        facts, records = it.store.facts(it.scope), it.recall.latest(it.scope, limit)
        if as_json:
            listed = [fact.model_dump(mode="json") for fact in facts]
            print_json({"facts": listed, "records": [_data(record) for record in records]})
        else:
            lines = [f"{f.id}  {f.origin}, {f.status}  {_plain(f.text)}" for f in facts]
            lines += map(_line, records)
            typer.echo("\n".join(lines) or NOTHING[language(it.settings)])
        if it.warn():
            raise typer.Exit(FAILED)


@memory.command(help=either("Forget a fact or a record, by its id.", "按编号遗忘一条记忆或记录。"))
def forget(id: str, scope: InScope = "owner", as_json: AsJson = False) -> None:
    with _opened(scope) as it:
        facts, records = it.store.forget(it.scope, id)
        if as_json:
            print_json({"facts": [f.id for f in facts], "records": [r.id for r in records]})
        else:
            it.say(FORGOTTEN.format(facts=len(facts), records=len(records)))


@memory.command(help=either("Rebuild the search index.", "重建搜索索引。"))
def reindex(as_json: AsJson = False) -> None:
    from memory.journals import messages

    with _opened("owner") as it:
        journals = it.store.folder.parent.glob("threads/*.jsonl")
        said = (record for path in journals for _, record, _ in messages(path))
        with it.counting(INDEXING) as show:
            size = it.store.reindex(said, show)
        it.embed()
        if as_json:
            print_json({"size": size})
        else:
            it.say(REINDEXED.format(size=size))


def _data(record: Record) -> dict[str, object]:
    return asdict(record) | {"at": record.at and record.at.isoformat()}


def _line(record: Record) -> str:
    parts = record.id, record.at and f"{record.at:%Y-%m-%d}", record.speaker, record.text
    return "  ".join(_plain(part) for part in parts if part)


def _plain(text: str) -> str:
    """One line, and nothing that a terminal would obey."""
    return "".join(c for c in " ".join(text.split()) if c.isprintable())
