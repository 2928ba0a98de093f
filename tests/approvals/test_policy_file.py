"""policy.json, and the commands that change it."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from approvals.commands import commands
from approvals.policy import PolicyFile
from approvals.rules import Rule
from approvals.settings import Hook
from brain.words import Problem, Words
from tests.approvals.gate_support import House, rule
from tests.support import DM, GROUP, MEMBER, OWNER, context_in

GOOD = rule("allow", "make *"), rule("deny", "rm *")


@pytest.mark.parametrize(
    ("third_line", "cause"),
    [
        ('{"permission": "shell.*" "pattern": "a"}', "not valid JSON"),
        ('{"permission"："shell.*"}', "："),
        ('{"permission": "shell.*", "patern": "a", "pattern": "a", "action": "deny"}', "pattern?"),
        (json.dumps(rule("forbid", "a")), "action"),
        (json.dumps(rule("deny", "a", "shell")), "shell.read"),
        (json.dumps(rule("deny", "a", "shel.*")), "shell.read"),
        (json.dumps(rule("deny", "a", "shell．*")), "plain dot"),
        (json.dumps(rule("deny", "*", "web_fetch")), "a tool's name"),
        (json.dumps(rule("deny", "*", "mcp__tracker__*")), "a tool's name"),
        (json.dumps(rule("deny", "secrets/*", "file.*")), "whole path"),
        (json.dumps(rule("deny", "https://example.com/*", "web.fetch")), "not a URL"),
        (json.dumps(rule("allow", "a", chats=["oc_123"])), "chat's address"),
        (json.dumps(rule("deny", "a ＊")), "full-width"),
        (json.dumps(rule("deny", "curl * | sh")), "one command"),
        (json.dumps(rule("deny", "a *", match=["b"])), "does not match"),
        (json.dumps(rule("deny", "a *", not_match=["/bin/a b"])), "matches its example"),
    ],
)
def test_a_broken_file_is_kept_named_and_allows_nothing(tmp_path, third_line, cause):
    house = House(tmp_path, *GOOD)
    grants = house.verdict("touch a").grants
    text = '{"version": 1, "rules": [\n' + json.dumps(GOOD[0]) + f",\n{third_line}\n]}}"
    house.policy.path.write_text(text)
    house.restart()
    restarted = house.policy
    problem = restarted.problem()
    assert "line 3" in problem.en and cause in problem.en and "第 3 行" in problem.zh
    for line, permission, action in [
        ("make", "shell.write", "ask"),
        ("ls", "shell.read", "ask"),
        ("rm a", "shell.write", "deny"),
    ]:
        verdict = house.verdict(line, permission)
        assert (verdict.action, verdict.grants) == (action, ())
        assert "line 3" in verdict.why
    with pytest.raises(Problem):
        restarted.amend(grants, OWNER)
    assert restarted.path.read_text() == text
    house.write(*GOOD)
    assert (house.action("make"), restarted.problem()) == ("allow", None)


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"null", b'{"version": 2}', b"\xff\xfe{", b"[" * 100_000, b'{"rules": 1}'],
    ids=lambda data: repr(data[:14]),
)  # fmt: skip
def test_other_damage_is_a_problem_too(tmp_path, data):
    (tmp_path / "policy.json").write_bytes(data)
    assert "policy.json" in PolicyFile(tmp_path).problem().en


def test_a_file_from_windows_works_and_keeps_what_was_written(tmp_path):
    house = House(tmp_path)
    mine = rule("Deny", "rm *", note="别删", match=["rm a"])
    text = json.dumps({"rules": [mine]}, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    house.policy.path.write_bytes(text.encode("utf-8-sig"))
    assert house.action("rm a") == "deny"
    house.always("make")
    assert json.loads(house.policy.path.read_text())["rules"][0] == mine


def test_a_chat_is_named_as_in_every_other_file():
    typed = Rule.model_validate(rule("allow", "make *", chats="Feishu：oc_1，telegram:-2"))
    assert typed.chats == ("feishu:oc_1", "telegram:-2")


def test_a_hook_is_not_left_without_calls_by_its_spelling():
    assert Hook(run=("a",), permission="Shell.*").permission == "shell.*"
    with pytest.raises(ValueError, match=r"shell\.read"):
        Hook(run=("a",), permission="shell")


def test_writers_lose_none_of_each_others_rules(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: PolicyFile(tmp_path).add(rule("deny", f"a{n}"), OWNER), range(12)))
    assert len(PolicyFile(tmp_path).load().policy.rules) == 12


def test_no_folder_that_shows_the_home_can_be_granted(tmp_path):
    house = House(tmp_path / "up" / "home")
    (tmp_path / "link").symlink_to(house.home)
    for folder in house.home, house.home.parent, house.workspace, tmp_path / "link", "/", "rel":
        with pytest.raises(Problem, match="cannot be granted"):
            house.policy.grant("owner", str(folder))
    (docs := tmp_path / "docs").mkdir()
    house.policy.grant("owner", str(docs))
    assert (house.policy.folders("owner"), house.policy.folders("group-a")) == ([docs], [])
    docs.rmdir()
    docs.symlink_to(house.home)
    assert house.policy.folders("owner") == []
    assert "line 4" in PolicyFile(house.home).problem().en


async def say(house, text, place=DM):
    name, _, rest = text.partition(" ")
    (command,) = (command for command in commands(house.policy) if f"/{command.name}" == name)
    assert command.who == "owner"
    reply = await command.run(context_in(house.home, place=place), rest)
    return reply.en if isinstance(reply, Words) else reply


async def test_chat_commands_change_rules_modes_and_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    house = House(tmp_path / "home")
    added = await say(house, "/policy ADD deny shell.* rm *")
    await say(house, "/policy add allow shell.write make *")
    assert (await say(house, "/policy check shell.write ls; rm a")).startswith("deny")
    remove = f"/policy remove {re.search(r'r[0-9a-f]{5}', added)[0]}"
    await say(house, remove)
    with pytest.raises(Problem):  # run again after a crash, it takes no second rule
        await say(house, remove)
    assert "make *" in await say(house, "/policy")
    for text, action in ("/trust", "allow"), ("/mode never ask", "deny"), ("/trust off", "ask"):
        await say(house, text)
        assert house.action("rm a") == action
    (docs := tmp_path / "my docs").mkdir()
    assert str(docs) in await say(house, "/grant “～/my docs”")
    assert "No folder" in await say(house, f"/revoke {docs}")
    for wrong in "/mode yolo", "/policy add allow", "/policy add maybe shell.* a":
        with pytest.raises(Problem):
            await say(house, wrong)


async def test_a_group_is_shown_only_its_own_rules(tmp_path):
    house = House(tmp_path, rule("allow", "ssh private *"))
    house.always("make", by=MEMBER, place=GROUP)
    shown = await say(house, "/policy list", GROUP)
    assert "make" in shown and "private" not in shown
    with pytest.raises(Problem):
        await say(house, f"/policy remove {house.policy.load().policy.rules[0].id}", GROUP)


def test_the_command_lines_always_is_usable_as_rules(tmp_path):
    def guanjia(*words):
        argv = [Path(sys.executable).with_name("guanjia"), "policy", *words, "--json"]
        env = os.environ | {"GUANJIA_HOME": str(tmp_path)}
        return json.loads(subprocess.run(argv, env=env, capture_output=True, check=True).stdout)

    house = House(tmp_path, *guanjia("check", "shell.host", "make && make docs")["always"])
    assert house.action("make docs", "shell.host") == "allow"
    guanjia("add", "deny", "shell.*", "make docs")
    assert guanjia("remove", "1")["pattern"] == "make"
    assert [entry["action"] for entry in guanjia("list")["rules"]] == ["allow", "deny"]
