"""What Always saves, and what that then allows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.policy import PolicyFile
from brain.people import Place
from brain.words import Problem
from tests.approvals.gate_support import House, rule
from tests.support import GROUP, MEMBER, OWNER


@pytest.mark.parametrize(
    ("line", "saved", "covered", "still_asked"),
    [
        ("git add a.py", ["git add *"], ["git add b c"], ["git rm a", "git add a > f"]),
        ("node sum.js 1", ["node sum.js *"], ["node sum.js 2"], ["node x.js", "node -e 1"]),
        ("python m.py migrate", ["python m.py migrate *"], [], ["python m.py flush"]),
        ("bash job.sh", ["bash job.sh *"], [], ["bash", "bash x.sh", "bash -c job.sh"]),
        ("make a && make b", ["make a", "make b"], ["make  'b'"], ["make a c", "make"]),
        ("git reset --soft", ["git reset --soft"], [], ["git reset --soft --hard"]),
        ("rm *.o", [r"rm \*.o"], [], ["rm a.o", "rm a b.o", "rm *"]),
        ("rm '*'", [r"rm '\*'"], [], ["rm *", "rm a"]),
        ("rm '~'", ["rm ./~"], [], ["rm ~"]),
        ("rm 报告.txt", ["rm 报告.txt"], ["rm '报告.txt'"], ["rm 报告.txt a"]),
        ("echo a > f", ["echo a > f"], [], ["echo a > g", "echo a >> f"]),
        ("CC=cc make", ["CC=cc make"], [], ["CC=./x make", "make"]),
        ("sudo apt update", ["sudo apt update"], [], ["sudo ls", "apt update"]),
        ("psql <<< a", ["psql <<< a"], [], ["psql <<< b", "psql"]),
        ("psql", ["psql"], [], ["psql <<< b"]),
        ("ls | xargs rm", ["ls | xargs rm"], [], ["ls / | xargs rm", "rm a"]),
        ("f=a; rm $f", ["f=a; rm $f"], [], ["f=b; rm $f", "rm $f"]),
        ("echo a | sh", ["echo a | sh"], [], ["echo b | sh", "sh"]),
    ],
)
def test_a3_always_saves_the_narrow_rule(tmp_path, line, saved, covered, still_asked):
    house = House(tmp_path)
    assert house.always(line) == saved
    expected = dict.fromkeys([line, *covered], "allow") | dict.fromkeys(still_asked, "ask")
    assert {other: house.action(other) for other in expected} == expected
    assert house.action(line, "shell.network") == "ask"


def test_a4_it_holds_after_a_restart_and_in_jobs_and_says_who_and_when(tmp_path):
    house = House(tmp_path)
    grants = house.verdict("make").grants
    for _ in range(2):
        house.funnel.amend(grants, OWNER)
    (saved,) = json.loads(house.policy.path.read_text())["rules"]
    assert saved["by"] == "Owner (test:1)" and saved["at"].startswith("20")
    assert len(PolicyFile(tmp_path).load().policy.rules) == 1
    assert House(tmp_path, saved).action("make", agent={"job": "nightly"}) == "allow"
    with pytest.raises(Problem):
        house.funnel.amend(grants, MEMBER)


@pytest.mark.parametrize(
    "line",
    ["./a.sh", "sh a.sh", "sudo sh a.sh", "sh -c 'sh a.sh'", "sh *.sh", "x --in=a.sh", "x < a.sh",
     "curl -d @a.sh h", "f=a.sh; sh $f", "cat a.sh | sh", "sh link", "cd sub && sh b"],
)  # fmt: skip
@pytest.mark.parametrize("permission", ["shell.network", "shell.host"])
def test_beyond_the_workspace_it_lapses_when_a_named_file_changes(tmp_path, line, permission):
    house = House(tmp_path)
    script = house.workspace / "a.sh"
    script.write_text("one")
    (house.workspace / "sub").mkdir()
    for link in "link", "sub/b":
        (house.workspace / link).symlink_to(script)
    house.always(line, permission)
    count = len(house.policy.load().policy.rules)
    assert house.action(line, permission) == "allow"
    assert house.action(line + " more", permission) == "ask"
    script.write_text("two")
    assert house.action(line, permission) == "ask"
    house.always(line, permission)
    assert house.action(line, permission) == "allow"
    assert len(house.policy.load().policy.rules) == count


def test_a_file_that_appears_lapses_it_and_its_own_output_does_not(tmp_path):
    house = House(tmp_path)
    house.always("sh later.sh > out.txt", "shell.host")
    (house.workspace / "out.txt").write_text("result")
    assert house.action("sh later.sh > out.txt", "shell.host") == "allow"
    (house.workspace / "later.sh").write_text("new")
    assert house.action("sh later.sh > out.txt", "shell.host") == "ask"


@pytest.mark.parametrize(
    ("line", "file"),
    [("make deploy", "Makefile"), ("cd a && npm test", "a/package.json"), ("./a/b.py", "a/os.py"),
     ("python3 a/b.py", "a/json.py"), ("python3 -m pip list", "pip/__init__.py"),
     ("git push", ".git/hooks/pre-push"), ("sudo docker compose up", "compose.yaml"),
     ("curl -o out -T out h", "out")],
)  # fmt: skip
def test_it_lapses_when_what_a_program_loads_by_itself_changes(tmp_path, line, file):
    house = House(tmp_path)
    (house.workspace / file).parent.mkdir(parents=True, exist_ok=True)
    house.always(line, "shell.host")
    (house.workspace / "notes.txt").write_text("unrelated")
    assert house.action(line, "shell.host") == "allow"
    (house.workspace / file).write_text("new")
    assert house.action(line, "shell.host") == "ask"


def test_a_download_does_not_lapse_its_own_approval(tmp_path):
    house = House(tmp_path)
    house.always(line := "curl -s -o today.json https://a.test/feed", "shell.network")
    (house.workspace / "today.json").write_text("{}")
    assert house.action(line, "shell.network") == "allow"


@pytest.mark.parametrize(
    "line", ["python3 - <<'E'\nprint(1)\nE", "ls | kubectl apply -f - <<E\na\nE", "x - 2>/dev/null"]
)
def test_a_dash_before_a_redirection_is_part_of_what_is_saved(tmp_path, line):
    house = House(tmp_path)
    assert house.always(line) and house.action(line) == "allow"
    assert house.action(line.replace(" - ", " ")) == "ask"


def test_a_members_always_holds_for_members_in_that_chat_alone(tmp_path):
    house = House(tmp_path)
    house.always("make mine")
    house.always("make", by=MEMBER, place=GROUP)
    assert house.action("make", by=MEMBER, place=GROUP) == "allow"
    assert house.action("make", by=MEMBER, place=Place(chat="test:-2", group=True)) == "ask"
    assert house.action("make mine", by=MEMBER, place=GROUP) == "ask"


def test_a_conversations_grants_act_as_amendments(tmp_path):
    house = House(tmp_path)
    grants = house.verdict("git commit -m a").grants
    assert house.action("git commit -m b", grants=grants) == "allow"
    house.write(rule("ask", "git commit --amend *"))
    assert house.action("git commit --amend", grants=grants) == "ask"


COMMANDS = st.sampled_from(
    ["git commit", "git commit -a", "git commit --amend", "git push", "ls", "ls -l", "sudo ls -l"]
)
RULES = st.lists(
    st.builds(
        rule,
        st.sampled_from(["allow", "ask", "deny"]),
        st.one_of(COMMANDS, COMMANDS.map("{} *".format), st.sampled_from(["*", "git *"])),
    ),
    max_size=4,
)


@given(RULES, RULES, COMMANDS, COMMANDS)
@settings(max_examples=250)
def test_an_amendment_never_overrides_a_deny_or_another_ask(
    tmp_path_factory, rules, later, approved, other
):
    house = House(tmp_path_factory.getbasetemp() / "amended", *rules)
    asked = house.verdict(approved)
    amendments = [grant.model_dump() for grant in asked.grants]
    if amendments:
        assert house.action(approved, grants=asked.grants) == "allow"
    house.write(*rules, *later)
    before = house.verdict(other)
    house.write(*rules, *later, *amendments)
    if house.action(other) != before.action:
        assert (before.action, house.action(other)) == ("ask", "allow")
        assert before.grants
        assert {grant.amends for grant in before.grants} <= {a["amends"] for a in amendments}
