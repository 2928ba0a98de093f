import asyncio
import gzip
import os
import socket
import ssl
import subprocess

import pytest
from aiohttp import web

from approvals.credentials import Credential
from skills.inspections.logs import MAX_KINDS
from tests.skills.watching import Watch
from tests.standins.site import PRIVATE, Site, closed_port


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


def command(run, **more):
    return {"kind": "command", "run": run, **more}


async def test_s7_a_service_that_breaks_and_recovers_is_told_exactly_twice(tmp_path, site):
    watch, told = Watch(tmp_path, {"kind": "http", "url": site.url}), []
    for status in 200, 200, 502, 503, 200, 200:
        site.pages["/"] = {"status": status}
        told += await watch.run()
    assert told == ["new: Answered HTTP 502.", "resolved: Answered HTTP 503."]
    [track] = watch.state.tracks.values()
    assert (len(track.trend), track.unit) == (6, "ms")


async def test_one_blip_on_the_network_is_no_finding(tmp_path, site):
    async def once(request):
        return web.Response(status=500 if len(site.requests) == 1 else 200)

    site.pages["/"] = once
    assert await Watch(tmp_path, {"kind": "http", "url": site.url}).run() == []


async def test_content_latency_silence_and_expected_statuses_are_judged(tmp_path, site):
    async def slow(request):
        await asyncio.sleep(float(request.query["s"]))
        return web.Response()

    site.pages |= {"/": "down for works", "/slow": slow}
    site.redirect("/moved", "/nowhere")
    watch = Watch(
        tmp_path,
        {"kind": "http", "url": f"{site.url}/slow?s=0.02", "max_ms": 1},
        {"kind": "http", "url": site.url, "contains": "正常"},
        {"kind": "http", "url": f"{site.url}/slow?s=60", "timeout": 0.1},
        {"kind": "http", "url": f"http://127.0.0.1:{closed_port()}"},
        {"kind": "http", "url": f"{site.url}/moved", "status": [301, 302]},
    )
    told = await watch.run()
    assert [line[:14] for line in told[:3]] == [
        "new: The answe",
        "new: No full a",
        "new: No answer",
    ]
    assert [c.finding.severity for c in watch.changes] == ["critical"] * 3 + ["warning"]


async def test_a_fault_of_our_own_network_is_not_blamed_on_the_service(tmp_path, site):
    watch = Watch(tmp_path, {"kind": "http", "url": site.at("a.test")})
    watch.resolver.answers["a.test"] = [socket.EAI_AGAIN]
    assert (await watch.run())[0].startswith("new: Cannot check: This machine's network")
    watch.resolver.answers["a.test"] = [socket.EAI_NONAME]
    assert (await watch.run())[0] == "new: The name a.test does not resolve."


async def test_a_watched_page_cannot_lead_into_the_private_network(tmp_path, site):
    site.redirect("/", site.at("inner.test", "/inside"))
    watch = Watch(tmp_path, {"kind": "page", "url": site.at("a.test")})
    watch.resolver.answers["inner.test"] = [[PRIVATE]]
    assert "private address" in (await watch.run())[0]
    assert {request.path for request in site.requests} == {"/"}


async def test_a_certificate_is_judged_by_its_days_and_its_issuer(tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 10"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    async with await asyncio.start_server(
        lambda _, w: w.close(), "127.0.0.1", ssl=context, port=0
    ) as s:
        check = {"kind": "tls", "host": f"127.0.0.1:{s.sockets[0].getsockname()[1]}"}
        told = await Watch(
            tmp_path,
            check | {"name": "soon", "ca": "ca.pem"},
            check | {"name": "fine", "ca": "ca.pem", "days": 5},
            check | {"name": "untrusted"},
            {"kind": "tls", "host": f"127.0.0.1:{closed_port()}"},
        ).run()
    assert len(told) == 3 and told[0] == "new: The certificate expires in 10 days."
    assert "not valid: self" in told[1] and told[2].startswith("new: Cannot check")


async def test_disk_memory_and_load_are_measured(tmp_path):
    watch = Watch(
        tmp_path,
        {"kind": "disk", "max_percent": "100%"},
        {"kind": "memory", "max_percent": 1},
        {"kind": "load", "max_per_cpu": 1e6},
    )
    assert (await watch.run())[-1].endswith("GB free.")
    assert [len(track.trend) for track in watch.state.tracks.values()] == [1, 1, 1]


@pytest.mark.parametrize(
    "check",
    [
        command("no-such-program-here"),
        command("sleep 60", timeout=0.1),
        command("true", credential="absent"),
        command("echo many", max=1),
        {"kind": "disk", "path": "absent"},
        {"kind": "log", "path": "absent.log"},
        {"kind": "log", "path": "."},
    ],
)
async def test_s7_a_check_that_cannot_run_says_so_once(tmp_path, check):
    watch = Watch(tmp_path, check)
    [told] = await watch.run()
    assert told.startswith("new: Cannot check: ") and await watch.run() == []


async def test_a_failing_command_is_the_same_finding_until_its_error_changes(tmp_path):
    watch = Watch(tmp_path, command("echo $(date -Iseconds) pid $$ $(cat why) >&2; exit 3"))
    (tmp_path / "why").write_text("refused")
    assert await watch.run() == ["new: Exited with status 3."] and await watch.run() == []
    (tmp_path / "why").write_text("no space")
    assert await watch.run() == ["new: Exited with status 3."] and "no space" in watch.evidence


async def test_a_number_from_a_command_has_limits_and_a_trend(tmp_path):
    checks = command("echo 12", max=10), command("echo 0.5", min=1), command("echo 0", max=0)
    watch = Watch(tmp_path, *checks, command("echo bad", contains="ok"))
    assert await watch.run() == [
        "new: 12 is above 10.",
        "new: 0.5 is below 1.",
        "new: The output lacks 'ok'.",
    ]


async def test_checks_run_side_by_side(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert await Watch(tmp_path, command("cat pipe"), command("echo > pipe")).run() == []


async def test_ssh_gets_the_command_whole_and_its_own_failure_is_told_apart(tmp_path, monkeypatch):
    (tmp_path / "ssh").write_text('#!/bin/sh\nprintf "<%s>" "$@"; exit 255')
    (tmp_path / "ssh").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    watch = Watch(tmp_path, command("df | tail", ssh="me@db"))
    assert await watch.run() == ["new: Cannot check: SSH to me@db failed."]
    assert watch.evidence.endswith("<--><me@db><df | tail>") and "BatchMode=yes" in watch.evidence


async def test_a7_evidence_is_masked_and_cut_and_its_whole_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-key-of-the-bot")
    watch = Watch(tmp_path, command("env; seq 5000; exit 1", credential="db"))
    watch.vault.add(Credential(name="db", env="DB", value="hunter2hunter2"))
    await watch.run()
    [kept] = watch.keep.iterdir()
    assert len(watch.evidence) <= 2000 and str(kept) in watch.evidence
    assert "DB=[secret]" in kept.read_text() and "ANTHROPIC" not in kept.read_text()
    assert "hunter2" not in watch.stored


def append(path, text):
    with path.open("a") as file:
        file.write(text)


async def test_each_kind_of_log_error_is_told_once_with_its_surroundings(tmp_path):
    log, watch = (
        tmp_path / "app.log",
        Watch(tmp_path, {"kind": "log", "path": "app.log", "ignore": "meh"}),
    )
    log.write_text("INFO 0 errors\nERROR meh\n")
    assert await watch.run() == []
    append(log, "10:01 ERROR job 1 died\n  at run()\n10:02 ERROR job 22 died\nERR")
    assert await watch.run() == ["new: 2× 10:01 ERROR job 1 died"] and "at run()" in watch.evidence
    append(log, "OR torn line\n10:03 ERROR job 3 died\n连接失败")
    assert await watch.run() == ["new: 1× ERROR torn line", "new: 1× 连接失败"]
    assert await watch.run() == []


@pytest.mark.parametrize("start", ["", "ERROR old\n"])
@pytest.mark.parametrize("way", ["rename", "copytruncate", "gzip", "dated"])
async def test_no_error_is_lost_or_repeated_when_a_log_rotates_twice(tmp_path, way, start):
    log, watch = tmp_path / "app.log", Watch(tmp_path, {"kind": "log", "path": "app.log"})
    (tmp_path / "app.log.9").write_text("ERROR ancient\n")
    os.utime(tmp_path / "app.log.9", (1, 1))
    log.write_text(start)
    os.utime(log, (2, 2))
    await watch.run()
    for number, word in (2, "before"), (1, "between"):
        append(log, f"ERROR {word}\n")
        rotated = tmp_path / (
            f"app-2027-01-0{number}.log" if way == "dated" else f"app.log.{number}"
        )
        if way == "gzip":
            rotated.with_name(rotated.name + ".gz").write_bytes(gzip.compress(log.read_bytes()))
            log.unlink()
        elif way == "copytruncate":
            rotated.write_text(log.read_text())
        else:
            log.rename(rotated)
        log.write_text("")
    append(log, "ERROR after, and longer than all that was there\n")
    assert sorted(line.split()[3] for line in await watch.run()) == ["after,", "before", "between"]
    await watch.run()
    [track] = watch.state.tracks.values()
    assert [count for _, count in track.trend[1:]] == [3, 0]


async def test_a_read_that_hangs_is_not_started_again(tmp_path):
    (tmp_path / "app.log").touch()
    os.utime(tmp_path / "app.log", (1, 1))
    watch = Watch(tmp_path, {"kind": "log", "path": "app.log", "timeout": 1})
    await watch.run()
    os.mkfifo(tmp_path / "app.log.1")
    assert await watch.run() == ["new: Cannot check: It did not finish in 1 s."]
    assert await watch.run() == []
    assert "does not answer" in watch.changes[0].finding.symptom.summary.en
    (tmp_path / "app.log.1").write_text("")


async def test_a_flood_of_different_errors_is_bounded(tmp_path):
    lines = (f"ERROR {chr(0x4E00 + n)}\n" for n in range(MAX_KINDS + 50))
    (tmp_path / "app.log").write_text("".join(lines))
    told = await Watch(tmp_path, {"kind": "log", "path": "app.log"}).run()
    assert len(told) == MAX_KINDS + 1 and told[-1] == "new: 50 errors of further kinds."


async def test_a_changed_page_is_told_once_with_a_diff_even_across_an_outage(tmp_path, site):
    watch = Watch(tmp_path, {"kind": "page", "url": site.url, "ignore": r"visits: \d+"})
    for visits in 1, 2:
        site.pages["/"] = f"<p>Price: 10</p><p>visits: {visits}</p>"
        assert await watch.run() == []
    site.pages["/"] = {"status": 503}
    assert await watch.run() == ["new: Cannot check: Answered HTTP 503."]
    site.pages["/"] = "<p>Price: 8</p>"
    assert (await watch.run())[0] == "new: The page changed."
    assert "-Price: 10\n+Price: 8" in watch.evidence and await watch.run() == []


async def test_each_new_entry_of_a_feed_is_told_once(tmp_path, site):
    def publish(*titles):
        items = "".join(f"<item><title>{t}</title><link>/{t}</link></item>" for t in titles)
        site.pages["/"] = f"<rss version='2.0'><channel>{items}</channel></rss>"

    watch, told = Watch(tmp_path, {"kind": "feed", "url": site.url}), []
    for titles in ["a"], ["新", "a"], ["新"], ["a", "新"]:
        publish(*titles)
        told += await watch.run()
    site.pages["/"] = "<p>Please log in</p>"
    assert told == ["new: New: 新"] and "not an RSS" in (await watch.run())[0]
