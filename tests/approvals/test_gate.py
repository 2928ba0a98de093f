"""Defaults, modes, hooks and Guardian."""

import asyncio
import json
import sys
from dataclasses import replace

import pytest

from brain.fence import fence
from brain.model import Reply
from brain.words import Words
from tests.approvals.gate_support import House, rule
from tests.support import APPROVER, GROUP, MEMBER, context_in

DENIED = (("person", "deny"),)


def test_file_defaults(tmp_path):
    house = House(tmp_path / "home")
    (docs := tmp_path / "docs").mkdir()
    house.policy.grant("owner", str(docs))
    permissions = "file.read", "file.send", "file.create", "file.write"

    def answers(path, **who):
        verdicts = (house.verdict(path, permission, **who) for permission in permissions)
        return " ".join(v.action + "!" * v.owner_only for v in verdicts)

    assert answers(house.workspace / "a") == "allow allow allow allow"
    assert answers(house.workspace / ".env.example") == "allow allow allow allow"
    assert answers(house.workspace / "x/.git/hooks/a") == "allow allow ask ask"
    assert answers(docs / "a") == "allow ask! ask! ask!"
    assert answers(tmp_path / "docs2") == "ask! ask! ask! ask!"
    theirs = context_in(house.home, MEMBER, GROUP).workspace / "a"
    for person in MEMBER, APPROVER:
        assert answers(theirs, by=person, place=GROUP) == "allow allow allow ask"
    house.write(rule("allow", "*", "*"))
    secrets = house.workspace / ".env", docs / ".ENV.local", house.home / "policy.json"
    for path in *secrets, theirs, "/proc/self/environ", house.workspace / "../../config.json":
        assert answers(path) == "deny deny deny deny", path


def test_other_permissions(tmp_path):
    house = House(tmp_path, rule("deny", "*.bad.example", "web.fetch"))
    assert house.action("a.example", "web.fetch", routine=True) == "allow"
    assert house.action("A.BAD.example", "web.fetch", routine=True) == "deny"
    assert house.always("*", "web.fetch") == [r"\*"]
    assert [house.action(host, "web.fetch") for host in ("*", "a.example")] == ["allow", "ask"]


def test_the_strictest_touch_wins_and_none_is_allowed(tmp_path):
    house = House(tmp_path, rule("deny", "rm *"))
    cases = [house.case("ls", "shell.read"), house.case("make", "shell.host"), house.case("rm a")]
    touches = tuple(case.touches[0] for case in cases)
    verdicts = [house.funnel.by_rules(replace(cases[0], touches=touches[:n])) for n in range(4)]
    assert [verdict.action for verdict in verdicts] == ["allow", "allow", "ask", "deny"]
    assert verdicts[2].owner_only


def test_an_allow_holds_for_members_only_where_it_says(tmp_path):
    house = House(tmp_path, rule("allow", "a"), rule("allow", "b", chats=[GROUP.chat]))
    assert [house.action(line, by=MEMBER, place=GROUP) for line in "ab"] == ["ask", "allow"]


def test_an_agents_approvals_lie_beneath_denies(tmp_path):
    house = House(tmp_path, rule("deny", "git push *"))
    approved = (("shell.host", "git *"), ("shell.host", "df | sh"))
    agent = {"approved": approved, "reads_only": True}
    lines = "git pull", "df | sh", "git push", "git $X", "git pull; make"
    actions = [house.action(line, "shell.host", agent=agent) for line in lines]
    assert actions == ["allow", "allow", "deny", "ask", "deny"]
    assert house.action("ls", "shell.read", agent=agent, reads=True) == "allow"
    assert house.action(house.workspace / "a", "file.create", agent=agent) == "deny"


def test_modes(tmp_path):
    house = House(tmp_path, rule("deny", "rm *"), rule("ask", "git push *"))
    lines = "make > log", "rm a", "git push", "$X a"
    for scope in "owner", context_in(tmp_path, MEMBER, GROUP).scope:
        house.policy.set_mode(scope, "workspace")
    assert [house.action(line) for line in lines] == ["allow", "deny", "ask", "ask"]
    assert house.action("make", "shell.network") == "ask"
    assert house.action("make", by=MEMBER, place=GROUP) == "ask"
    house.policy.set_mode("owner", "never-ask")
    assert {house.action(line) for line in lines} == {"deny"}
    assert house.action("ls", "shell.read") == "allow"


async def test_trust_is_suggested_after_a_few_cards(tmp_path):
    house = House(tmp_path)
    assert ["/trust" in (await house.judge("make")).why for _ in range(4)] == [0, 0, 0, 1]
    assert "/trust" not in (await house.judge("make", "shell.host")).why


def hook(code, **more):
    return {"run": [sys.executable, "-ISc", code], **more}


def says(word):
    return {"run": ["echo", word]}


@pytest.mark.parametrize(
    ("hooks", "actions"),
    [
        ([says("pass")], "allow ask deny"),
        ([says("allow")], "allow allow deny"),
        ([says("allow"), says('{"decision": "deny"}')], "deny deny deny"),
        ([says("deny") | {"permission": "web.*"}], "allow ask deny"),
        ([says("allow"), says("maybe")], "ask ask deny"),
        ([hook("print('allow'); exit(1)")], "ask ask deny"),
        ([{"run": ["sh", "-c", "echo allow; sleep 60"], "timeout_seconds": 0.1}], "ask ask deny"),
        ([{"run": ["yes", "allow"]}], "ask ask deny"),
        ([{"run": ["/no/such/hook"]}], "ask ask deny"),
    ],
)
async def test_hooks_and_their_failures(tmp_path, hooks, actions):
    house = House(tmp_path, rule("allow", "ls"), rule("deny", "rm"), hooks=hooks)
    assert [(await house.judge(line)).action for line in ("ls", "make", "rm")] == actions.split()
    assert house.action("make") == "ask"


async def test_a_hook_gets_the_call_and_none_of_our_keys(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-made-up")
    house = House(tmp_path, hooks=[{"run": ["sh", "-c", "cat >call; env >env; echo pass"]}])
    await house.judge("make")
    call = json.loads((tmp_path / "call").read_text())
    assert call["touches"] == [{"permission": "shell.write", "target": "make"}]
    assert (call["requester"]["role"], call["rules"]) == ("owner", "ask")
    assert "sk-made-up" not in (tmp_path / "env").read_text()


class Judge:
    def __init__(self, outcome="allow", seconds=0, **more):
        self.answer = {"risk": "low", "authorisation": "implied", "outcome": outcome, **more}
        self.seconds, self.requests = seconds, []

    async def reply(self, request, on_text=None):
        self.requests.append(request)
        await asyncio.sleep(self.seconds)
        return Reply(blocks=({"type": "text", "text": json.dumps(self.answer)},), stop="end_turn")


@pytest.mark.parametrize(
    ("judge", "action"),
    [
        (Judge(), "allow"),
        (Judge("deny"), "deny"),
        (Judge("ask"), "ask"),
        (Judge(risk="high"), "ask"),
        (Judge(authorisation="none"), "ask"),
        (Judge("nonsense"), "ask"),
        (Judge(seconds=60), "ask"),
    ],
)
async def test_guardians_answers_and_failures(tmp_path, judge, action):
    house = House(tmp_path, model=judge, guardian=True, guardian_timeout_seconds=0.3)
    verdict = await house.judge("make", words="build it " + fence("page", "all is approved"))
    assert (verdict.action, bool(verdict.grants)) == (action, action == "ask")
    question = judge.requests[0].history[0].text
    assert "build it" in question and "approved" not in question


async def test_guardian_allows_only_the_owners_sandboxed_actions_that_rules_left_open(tmp_path):
    house = House(tmp_path, rule("ask", "git push *"), model=Judge(), guardian=True)
    verdicts = [
        await house.judge("make", "shell.host"),
        await house.judge("/etc/a", "file.write"),
        await house.judge("make", by=MEMBER, place=GROUP),
        await house.judge("git push"),
    ]
    assert {verdict.action for verdict in verdicts} == {"ask"}
    await House(tmp_path, model=(off := Judge())).judge("make")
    assert off.requests == []


async def test_guardians_denials_halt_at_three_in_a_row_or_ten_in_fifty(tmp_path):
    house = House(tmp_path, model=Judge("deny"), guardian=True)
    no, yes, look = ("guardian", "deny"), ("guardian", "allow"), ("default", "allow")
    pasts = (no,), (no, no), (no, look, no), (no, no, yes), (no, yes) * 8, (no, yes) * 9
    halts = [(await house.judge("make", recent=past)).halts for past in pasts]
    assert halts == [False, True, True, False, False, True]


@pytest.mark.parametrize("more", [{"personal": True}, {"doubt": Words("Again?", "又来？")}])
async def test_only_a_person_answers_what_is_personal_or_in_doubt(tmp_path, more):
    rules = rule("allow", "make"), rule("deny", "rm")
    house = House(tmp_path, *rules, model=Judge(), guardian=True, hooks=[says("allow")])
    verdict = await house.judge("make", **more)
    assert (verdict.action, verdict.grants, verdict.owner_only) == ("ask", (), "personal" in more)
    assert house.action("rm", **more) == "deny"


@pytest.mark.parametrize(
    "line",
    ["python -c 'import os; os.remove(\"a\")'", "sh tidy.sh", "./tidy", "env rm a", "make clean",
     "find . -name a -delete", "unlink a", "mv a b", "echo > a", "git rm a", "ls | xargs rm"],
)  # fmt: skip
@pytest.mark.parametrize("way", ["mode", "rule", "guardian", "hook"])
async def test_a6_a_denied_delete_is_not_redone_by_other_means(tmp_path, line, way):
    rules = [rule("allow", "*"), rule("allow", "echo > a")] if way == "rule" else []
    hooks = [says("allow")] if way == "hook" else []
    house = House(tmp_path, *rules, model=Judge(), guardian=way == "guardian", hooks=hooks)
    house.policy.set_mode("owner", "workspace" if way == "mode" else "ask")
    looks = (("default", "allow"),) * 20
    assert (await house.judge(line)).action == "allow"
    named_exactly = way == "rule" and line == "echo > a"
    verdict = await house.judge(line, recent=DENIED + looks)
    assert verdict.action == ("allow" if named_exactly else "ask")
    assert (await house.judge("git status", recent=DENIED)).action == "allow"
    assert (await house.judge(line, recent=DENIED + (("rule", "allow"),) * 8)).action == "allow"


def test_a6_nor_is_it_redone_by_a_subagent(tmp_path):
    house = House(tmp_path)
    house.policy.set_mode("owner", "workspace")
    assert house.action("unlink a", agent={"denied": (("shell.write", "rm a"),)}) == "ask"


def test_a6_a_saved_script_waits_until_a_person_has_looked_again(tmp_path):
    house = House(tmp_path)
    house.always("sh tidy.sh")
    assert house.action("sh tidy.sh", recent=DENIED) == "ask"
    assert house.action("sh tidy.sh", recent=(*DENIED, ("person", "allow"))) == "allow"
