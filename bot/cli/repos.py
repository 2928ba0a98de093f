"""`guanjia repo`: add, list, show, accept, update and map. None of them needs a key."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from bot.cli.common import AsJson, confirm, either, language, print_json, setting_up
from brain.words import Language, Words

if TYPE_CHECKING:
    from brain.secrets import Secrets
    from skills.repos.manifest import Registry, Repo

app = typer.Typer()
repo = typer.Typer(help=either("Code repositories.", "管理代码仓库。"), no_args_is_help=True)
app.add_typer(repo, name="repo")

CLONING = Words("Cloning…", "正在克隆…")
PARSING = Words("Parsing every source file, this once…", "首次使用，正在解析全部源文件…")
NO_MATCH = Words("Nothing matches.", "没有匹配的内容。")
NO_ROOM = Words("Nothing fits in that budget.", "预算太小，放不下任何结果。")
ASK = Words("Accept this draft?", "确认这份草稿吗？")


class Opened(NamedTuple):
    registry: Registry
    secrets: Secrets
    language: Language

    def say(self, said: Words | str, err: bool = False) -> None:
        """A repository's text may hold what a terminal would obey."""
        text = said if isinstance(said, str) else said[self.language]
        typer.echo("".join(c for c in text if c.isprintable() or c == "\n"), err=err)


def _open() -> Opened:
    from brain.secrets import Secrets
    from skills.repos.manifest import Registry

    home, settings = setting_up()
    return Opened(Registry(home), Secrets(settings.secrets()), language(settings))


@repo.command(help=either("Register a checkout, or clone a URL.", "登记本地仓库，或克隆一个 URL。"))
def add(
    source: Annotated[str, typer.Argument(metavar="PATH_OR_URL")],
    name: Annotated[
        str, typer.Option(help=either("By default, its folder's.", "默认取文件夹名。"))
    ] = "",
    as_json: AsJson = False,
) -> None:
    import asyncio

    from skills.repos import adding, report

    it, found = _open(), adding.locate(source, Path.cwd())
    if isinstance(found, str):
        it.say(CLONING, err=True)
    added = asyncio.run(adding.add(it.registry, found, name or adding.name_for(found)))
    it.say(report.added(added), err=as_json)
    show(added.name, as_json)


@repo.command("list", help=either("List the repositories.", "列出仓库。"))
def list_(as_json: AsJson = False) -> None:
    from skills.repos import report

    it = _open()
    if as_json:
        print_json({"repos": [_data(it.registry.get(name)) for name in it.registry.names()]})
    else:
        it.say("\n".join(report.listed(it.registry, it.language)))


@repo.command(help=either("Show a profile and its draft.", "查看仓库画像及其草稿。"))
def show(name: str, as_json: AsJson = False) -> None:
    import asyncio

    from skills.repos import profile, report

    it = _open()
    found = it.registry.get(name)
    if not as_json:
        return it.say(asyncio.run(report.shown(found, it.language)))
    known, draft = asyncio.run(profile.profile_of(found)), profile.draft_of(found)
    data = {
        "fingerprint": known.fingerprint.model_dump(),
        "facts": [fact._asdict() for fact in known.facts],
        "draft": draft and {"id": draft.id, **draft.model_dump()},
        "briefing": profile.brief(found, known),
    }
    print_json(_data(found) | data)


@repo.command(help=either("Accept a profile's draft.", "确认仓库画像的草稿。"))
def accept(name: str, as_json: AsJson = False) -> None:
    import sys

    from skills.repos import profile, report

    it = _open()
    found = it.registry.get(name)
    draft = profile.pending(found)
    it.say(draft.text(it.language), err=as_json)
    if sys.stdin.isatty() and not confirm(ASK[it.language], default=False, err=True):
        raise typer.Abort
    count = profile.accept(found, draft.id)
    if as_json:
        print_json({"accepted": count})
    else:
        it.say(report.ACCEPTED.format(count=count))


@repo.command(help=either("Fetch a repository that was added by URL.", "更新按 URL 添加的仓库。"))
def update(name: str) -> None:
    import asyncio

    from skills.repos import adding, report

    it = _open()
    it.say(report.UPDATED if asyncio.run(adding.update(it.registry.get(name))) else report.NOT_OURS)


@repo.command("map", help=either("Find the symbols for a query.", "按查询列出相关的符号。"))
def map_(
    name: str,
    query: Annotated[list[str] | None, typer.Argument()] = None,
    budget: Annotated[
        int, typer.Option(min=1, max=100_000, help=either("In tokens.", "以 token 计。"))
    ] = 1000,
    as_json: AsJson = False,
) -> None:
    import asyncio

    from skills.repos.map import cache_of, repo_map

    it = _open()
    found = it.registry.get(name)
    if not cache_of(found).exists():
        it.say(PARSING, err=True)
    made = asyncio.run(repo_map(found, " ".join(query or ()), budget, it.secrets))
    if as_json:
        print_json(made._asdict())
    else:
        it.say(made.text or (NO_ROOM if made.matches else NO_MATCH), err=not made.text)


def _data(found: Repo) -> dict[str, object]:
    return {"name": found.name, **found.manifest.model_dump(mode="json")}
