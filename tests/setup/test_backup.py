import asyncio
import io
import itertools
import json
import os
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, timedelta

import pytest

from bot.setup import restore
from bot.setup.backup import back_up
from brain.clock import Clock
from brain.schedule import read_schedule
from brain.values import now
from brain.words import Problem
from tests.harness import InProcess, running
from tests.standins.base import until
from tests.standins.claude import call, say, text_of
from tests.standins.feishu import Feishu
from tests.standins.telegram import Telegram

MANIFEST = {"format": 1, "release": "0.0.1", "taken": "2026-01-01T00:00:00Z"}


def bring_back(home, archive, drop=False):
    home.mkdir(parents=True, exist_ok=True)
    restore.unpack(home, archive)
    with restore.alone(home):
        kept = restore.move_in(home)
        if drop:
            restore.drop_unfinished(home, Clock(home / "clock.db", UTC, print))
        restore.release(home)
    return kept


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def archive_of(path, *entries, manifest=MANIFEST):
    with tarfile.open(path, "w:gz") as tar:
        for name, kind, data in [("backup.json", tarfile.REGTYPE, json.dumps(manifest)), *entries]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, data if kind != tarfile.REGTYPE else ""
            entry.size = len(data) if kind == tarfile.REGTYPE else 0
            tar.addfile(entry, io.BytesIO(data.encode()))
    return path


async def test_a_backup_under_load_has_every_acknowledged_message_and_the_same_state(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess) as (bot, claude, telegram):
        house, sent = bot.house, []
        claude.script(call("shell", command="touch approved"))
        telegram.say(telegram.OWNER, "make it", chat=telegram.GROUP)
        card = await telegram.card(telegram.GROUP)
        job = house.clock.set("test", "daily", read_schedule("0 9 * * *", UTC, now()))
        fact = await house.memory.run(lambda: house.memory.store.remember("owner", "I like tea"))

        async def chatter():
            for number in itertools.count():
                sent.append(f"<<{number}>>")
                telegram.say([telegram.OWNER, telegram.APPROVER][number % 2], sent[-1])
                await asyncio.sleep(0.01)

        load, taken = asyncio.create_task(chatter()), {}
        for number in range(3):
            await until(lambda n=number: len(sent) > 8 * n + 8)
            acknowledged = sent[: len(sent) - len(telegram.pending)]
            await asyncio.to_thread(back_up, bot.home, path := tmp_path / f"{number}.tar.gz")
            taken[path] = acknowledged
        load.cancel()
        asks, threads = house.threads.index.asks(), {r.id for r in house.threads.index.recent()}
        await bot.stop()
        for path, acknowledged in taken.items():
            assert path.stat().st_mode & 0o777 == 0o600
            bring_back(home := tmp_path / path.stem, path)
            with closing(sqlite3.connect(home / "channels.db")) as database:
                stored = str(database.execute("select message from inbox").fetchall())
            for journal in home.glob("threads/*.jsonl"):
                assert (
                    (bot.home / "threads" / journal.name)
                    .read_text()
                    .startswith(journal.read_text())
                )
                stored += journal.read_text()
            assert acknowledged and [text for text in acknowledged if text not in stored] == []

        assert (bring_back(bot.home, path) / "channels.db").exists()
        await bot.start()
        house = bot.house
        assert {row.id for row in house.threads.index.recent()} == threads
        assert house.threads.index.asks() == asks and house.clock.get("test", "daily") == job
        assert await house.memory.run(lambda: house.memory.store.facts("owner")) == [fact]
        await telegram.press(telegram.OWNER, card, 0)
        await until(lambda: list(bot.home.glob("workspaces/*/approved")))


@pytest.mark.parametrize("drop", [False, True])
async def test_what_was_unfinished_or_missed_goes_on_only_with_a_yes(tmp_path, drop):
    async with running(tmp_path, Feishu, kind=InProcess) as (bot, claude, feishu):
        claude.script(say("Hello."), say("slow", delay=60))
        feishu.say(feishu.OWNER, "hi")
        await feishu.showing(feishu.dm(feishu.OWNER), "Hello.")
        feishu.say(feishu.OWNER, "unfinished")
        await until(lambda: len(claude.requests) == 2)
        past = Clock(bot.home / "clock.db", UTC, print, lambda: now() - timedelta(days=3))
        past.set("test", "daily", read_schedule("0 9 * * *", UTC, past.now()))
        await asyncio.to_thread(back_up, bot.home, tmp_path / "b.tar.gz")
        await bot.stop()
        feishu.post(
            feishu.OWNER, "text", {"text": "<<missed>>"}, chat=feishu.dm(feishu.OWNER), lost=True
        )
        await asyncio.sleep(0.01)
        bring_back(bot.home, tmp_path / "b.tar.gz", drop)
        assert bool(Clock(bot.home / "clock.db", UTC, print).overdue()) is not drop
        await bot.start()
        if drop:
            await bot.quiet()
            assert len(claude.requests) == 2
            feishu.say(feishu.OWNER, "new")
        await until(
            lambda: ("from a backup" if drop else "<<missed>>") in text_of(claude.requests[-1])
        )
        assert ("<<missed>>" in text_of(claude.requests[-1])) is not drop
        assert bot.house.clock.get("test", "daily").next


async def test_a_restore_beside_a_running_bot_waits_and_nothing_starts_without_a_word(tmp_path):
    async with running(tmp_path, Telegram) as (bot, claude, telegram):
        (persona := bot.home / "persona.md").write_text("then")
        archive = (await bot.cli("backup", "--json")).json["path"]
        persona.write_text("now")
        assert (await bot.cli("restore", archive)).status == 3 and persona.read_text() == "now"
        assert await bot.stop() == 0
        refused = await bot.cli("run")
        assert refused.status == 3 and "--drop" in refused.err
        assert (await bot.cli("restore", "--drop")).status == 0 and persona.read_text() == "then"
        assert [path.read_text() for path in bot.home.glob("replaced/*/persona.md")] == ["now"]
        assert not (bot.home / "restore").exists()


async def test_a_restored_home_holds_the_terminal_chat_too(tmp_path):
    async with running(tmp_path) as (bot, claude):
        assert (await bot.cli("restore", archive_of(tmp_path / "b"))).status == 0
        assert (await bot.cli("chat", "hi")).status == 3 and not claude.requests


def test_files_keep_their_kind_and_links_are_not_followed(tmp_path):
    (workspace := tmp_path / "home/workspaces/owner").mkdir(parents=True)
    (tmp_path / "outside").write_text("private")
    (workspace / "link").symlink_to(tmp_path / "outside")
    (workspace / "empty").mkdir()
    (script := workspace / "运行.db").write_text("#!/bin/sh")
    script.chmod(0o700)
    os.utime(script, (1000, 1000))
    os.mkfifo(workspace / "pipe")
    (tmp_path / "home/api.json").write_text("{}")
    (tmp_path / "home/threads").mkdir()
    back_up(tmp_path / "home", tmp_path / "b")
    with pytest.raises(Problem, match="exists"):
        back_up(tmp_path / "home", tmp_path / "b")
    with pytest.raises(Problem, match="secrets"):
        back_up(tmp_path / "home", workspace / "b")
    assert bring_back(tmp_path / "new", tmp_path / "b") is None
    copy = tmp_path / "new/workspaces/owner"
    assert {path.name for path in copy.iterdir()} == {"link", "empty", "运行.db"}
    assert (copy / "link").readlink() == tmp_path / "outside"
    found = (copy / "运行.db").stat()
    assert (found.st_mode & 0o777, found.st_mtime) == (0o700, 1000)
    assert not (tmp_path / "new/api.json").exists()


FILE, LINK = tarfile.REGTYPE, tarfile.SYMTYPE


@pytest.mark.parametrize(
    ("entries", "manifest", "cause"),
    [
        ([("home/../../../../outside/x", FILE, "x")], {}, "no backup does"),
        ([("{outside}/x", FILE, "x")], {}, "no backup does"),
        ([("home/threads", LINK, "{outside}")], {}, "no backup does"),
        ([("home/a/b", LINK, "{outside}"), ("home/a/b/x", FILE, "x")], {}, "Nothing was"),
        ([("home/a/b", LINK, "{outside}"), ("home/a/b/x", LINK, "x")], {}, "Nothing was"),
        ([("home/x", tarfile.LNKTYPE, "backup.json")], {}, "no backup does"),
        ([("home/x", tarfile.FIFOTYPE, "")], {}, "no backup does"),
        ([("home/restore/x", FILE, "x")], {}, "no backup does"),
        ([], {"format": 2}, "newer"),
        ([], {"release": "99.0"}, "newer"),
        ([("home/threads/a.jsonl", FILE, '{{"format": 99}}\n')], {}, "newer"),
        ([], {"taken": None}, "not a guanjia backup"),
    ],
)
def test_a_bad_archive_is_refused_and_changes_nothing(tmp_path, entries, manifest, cause):
    for folder in "home", "outside":
        (tmp_path / folder).mkdir()
    (tmp_path / "home/config.json").write_text("{}")
    filled = [
        (name.format(outside=tmp_path / "outside"), kind, data.format(outside=tmp_path / "outside"))
        for name, kind, data in entries
    ]
    archive = archive_of(tmp_path / "b", *filled, manifest=MANIFEST | manifest)
    before = contents(tmp_path)
    with pytest.raises(Problem, match=cause):
        restore.unpack(tmp_path / "home", archive)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:900] + b"!!" + b[902:], bytes.hex]
)
def test_a_damaged_archive_is_refused(tmp_path, damage):
    archive = archive_of(
        tmp_path / "b", ("home/x", FILE, bytes(range(256)).hex() + os.urandom(2000).hex())
    )
    damaged = damage(archive.read_bytes())
    archive.write_bytes(damaged.encode() if isinstance(damaged, str) else damaged)
    (home := tmp_path / "home").mkdir()
    with pytest.raises(Problem):
        restore.unpack(home, archive)
    assert not contents(home)


def test_a_restore_that_was_cut_short_is_finished_by_the_next(tmp_path):
    (home := tmp_path / "home").mkdir()
    for name in "ab":
        (home / name).write_text("old")
    restore.unpack(home, archive_of(tmp_path / "b", ("home/a", FILE, "new")))
    (home / "restore/aside").mkdir()
    (home / "a").rename(home / "restore/aside/a")
    with pytest.raises(Problem, match="half done"):
        restore.unpack(home, tmp_path / "b")
    assert contents(restore.move_in(home)) == {"a": b"old", "b": b"old"}
    assert (home / "a").read_text() == "new"
