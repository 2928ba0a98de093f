"""`guanjia doctor`, `import`, `backup` and `restore`."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.common import (
    BLOCKED,
    FAILED,
    AsJson,
    confirm,
    either,
    language,
    print_json,
    setting_up,
)
from brain.words import Words

app = typer.Typer()

MARKS = {"ok": ("✓", "green"), "failed": ("✗", "red"), "skipped": ("-", None)}

WRITTEN = Words(
    "Wrote {path} ({files:,} files, {megabytes:.2f} MB). It holds your secrets: keep it private.",
    "已写入 {path}（{files:,} 个文件，{megabytes:.2f} MB）。其中有你的密钥，请妥善保管。",
)
UNREADABLE = Words("Left out, as it cannot be read: {name}", "无法读取，未备份：{name}")
UNPACKED = Words("The backup is from {taken}.", "这份备份的时间是 {taken}。")
KEPT = Words("What was here before is kept in {folder}.", "原有数据保存在 {folder}。")
NOTHING_HELD = Words("Name a backup: no restore is waiting.", "没有待处理的恢复，请指定备份文件。")
UNFINISHED = Words(
    "Unfinished: {threads} thread(s), {messages} message(s), {runs} scheduled run(s). "
    "Open approvals: {approvals}.",
    "未完成：{threads} 个会话、{messages} 条消息、{runs} 次定时任务。待审批：{approvals} 项。",
)
GO_ON = Words(
    "Take that up, and read the Feishu messages since? What was done after the backup may be "
    "repeated. No drops it",
    "要继续这些任务，并补读之后的飞书消息吗？备份之后做过的事可能再做一遍。选 n 则放弃",
)
HAUL = Words(
    "New in {folder}: {facts} fact(s), {notes} note(s), {skills} skill(s).",
    "{folder} 里的新内容：{facts} 条记忆、{notes} 条笔记、{skills} 个技能。",
)
LEFT_OUT = Words("Left out: {why}", "未导入：{why}")
IMPORT = Words("Import these?", "导入这些内容吗？")
ONLY_SHOWN = Words(
    "Nothing is imported yet. Add --yes to do it.", "尚未导入。加上 --yes 即可导入。"
)
IMPORTED = Words("Imported.", "已导入。")
READY = Words("Restored. guanjia can be started.", "恢复完成，可以启动 guanjia 了。")


@app.command(help=either("Check everything, and give remedies.", "全面检查，并给出解决办法。"))
def doctor(as_json: AsJson = False) -> None:
    import asyncio

    from bot.settings import find_home
    from bot.setup.doctor import examine

    settings, findings = asyncio.run(examine(find_home()))
    rows = [
        {"check": f.check, "state": f.state, "text": f.words[language(settings)]} for f in findings
    ]
    if as_json:
        print_json(rows)
    else:
        for row in rows:
            mark, colour = MARKS[row["state"]]
            text = row["text"].replace("\n", "\n" + " " * 15)
            typer.secho(f"{mark} {row['check']:12} {text}", fg=colour)
    if any(finding.state == "failed" for finding in findings):
        raise typer.Exit(FAILED)


@app.command(
    "import",
    help=either(
        "Move in from OpenClaw, Hermes or nanobot.", "从 OpenClaw、Hermes 或 nanobot 迁入。"
    ),
)
def import_(
    folder: Annotated[Path | None, typer.Argument(exists=True, file_okay=False)] = None,
    yes: Annotated[bool, typer.Option("--yes", help=either("Do not ask.", "不再询问。"))] = False,
    as_json: AsJson = False,
) -> None:
    import asyncio
    from collections import Counter
    from contextlib import closing

    from bot.setup.importing import carry, survey, usual_folder
    from brain.secrets import Secrets
    from memory.store import Store
    from skills.library.shelf import Shelf

    home, settings = setting_up()
    spoken, secrets = language(settings), Secrets(settings.secrets())
    folder, shelf = (folder or usual_folder()).resolve(), Shelf(home)
    with closing(Store(home, secrets)) as store:
        haul = survey(folder, store, shelf, secrets, settings.zone)
        found: dict[str, Collection[str]] = {
            "facts": [fact.text for fact in haul.facts.values()],
            "notes": Counter(note.id.rpartition(":")[0] for note in haul.notes),
            "skills": [*haul.skills],
        }
        new = any(found.values())
        if not as_json:
            lines = [f"{kind}: {text}" for kind, texts in found.items() for text in texts]
            for line in lines:
                print(" ", "".join(c if c.isprintable() else " " for c in line[:150]))
            counts = {
                "facts": len(haul.facts),
                "notes": len(haul.notes),
                "skills": len(haul.skills),
            }
            print(HAUL.format(folder=folder, **counts)[spoken])
        asks = new and not (yes or as_json) and sys.stdin.isatty()
        if yes := new and (yes or (asks and confirm(IMPORT[spoken], default=True))):
            asyncio.run(carry(haul, store, shelf))
    if as_json:
        print_json(found | {"imported": yes, "left_out": [fault[spoken] for fault in haul.faults]})
    else:
        said = [LEFT_OUT.format(why=fault) for fault in haul.faults]
        for words in [*said, IMPORTED if yes else ONLY_SHOWN] if new else said:
            print(words[spoken])
    if haul.faults or (new and not yes):
        raise typer.Exit(BLOCKED if new and not yes else FAILED)


@app.command(help=either("Write all data into one file.", "把全部数据备份到一个文件。"))
def backup(
    file: Annotated[str, typer.Argument(metavar="[FILE or FOLDER]")] = "",
    as_json: AsJson = False,
) -> None:
    import time

    from bot.settings import find_home
    from bot.setup.backup import back_up

    if (path := Path(file)).is_dir() or file.endswith("/"):
        path /= time.strftime("guanjia-%Y%m%d-%H%M%S.tar.gz")
    archive = back_up(find_home(), path)
    if as_json:
        print_json({"path": path.resolve(), "files": archive.files, "left_out": archive.unreadable})
    else:
        megabytes = path.stat().st_size / 1e6
        print(WRITTEN.format(path=path, files=archive.files, megabytes=megabytes)[language()])
    for name in archive.unreadable:
        print(UNREADABLE.format(name=name)[language()], file=sys.stderr)
    if archive.unreadable:
        raise typer.Exit(FAILED)


@app.command(
    help=either("Bring a backup back; nothing is deleted.", "恢复备份，不会删除现有数据。")
)
def restore(
    file: Annotated[Path | None, typer.Argument(exists=True, dir_okay=False)] = None,
    go_on: Annotated[
        bool | None,
        typer.Option(
            "--go-on/--drop", help=either("Of what was unfinished.", "如何处理未完成的任务。")
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    from contextlib import suppress
    from dataclasses import asdict
    from datetime import tzinfo

    from tzlocal import get_localzone

    from bot.settings import BadSettings, find_home, load_settings
    from bot.setup import restore
    from bot.startup import HELD, RESTORE
    from brain.clock import Clock

    def say(words: Words) -> None:
        print(words[language()], file=sys.stderr if as_json else sys.stdout, flush=True)

    home = find_home()
    if file:
        taken = restore.unpack(home, file).taken
        say(UNPACKED.format(taken=f"{taken.astimezone():%Y-%m-%d %H:%M %Z}"))
    elif not (home / RESTORE).exists():
        raise BadSettings(NOTHING_HELD)
    with restore.alone(home):
        if kept := restore.move_in(home):
            say(KEPT.format(folder=kept))
        zone: tzinfo = get_localzone()
        with suppress(BadSettings):  # the clock mends its entries once the zone is known
            zone = load_settings(home).zone
        clock = Clock(home / "clock.db", zone, say)
        say(UNFINISHED.format(**(unfinished := asdict(restore.unfinished(home, clock)))))
        if go_on is None and sys.stdin.isatty() and not as_json:
            go_on = confirm(GO_ON[language()])
        if go_on is False:
            restore.drop_unfinished(home, clock)
        if go_on is not None:
            restore.release(home)
    say(HELD if go_on is None else READY)
    if as_json:
        print_json({"kept": kept, "unfinished": unfinished, "go_on": go_on})
    if go_on is None and not file:
        raise typer.Exit(BLOCKED)
