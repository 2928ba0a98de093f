"""Denies see through disguises, and allows are not fooled by them."""

import shlex
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.bash import read_line
from approvals.programs import unmarked
from tests.approvals.gate_support import House, rule

RULES = (
    *(rule("allow", f"{name} *") for name in ("ls", "echo", "grep", "cd", "ruff")),
    *(rule("allow", f"git {name} *") for name in ("status", "commit")),
    rule("ask", "git push *"),
    rule("deny", "git push --force *"),
    rule("deny", "shred *"),
)
# One line to a row, with ⏎ for a line feed, ␍ for a carriage return and ⇥ for a tab.
DENIED = r"""
sh\red a
sh""red a
sh``red a
sh\⏎red a
$'\x73hred' a
\shred a
$'shred' a
$"shred" a
ls⏎\shred a
ls⏎⏎\shred a
ls \⏎; shred a
ls␍shred a
shred a␍
command shred a
command -p shred a
exec shred a
nice -n 5 shred a
nice -5 shred a
nohup shred a &
time shred a
time -p shred a
time { shred a; }
time (shred a)
coproc shred a
coproc x { shred a; }
! shred a
env -i -u X A=1 shred a
env - shred a
env -S 'shred a'
/usr/bin/env shred a
sudo -u root -E shred a
sudo -Eu root -- shred a
sudo --user=root shred a
sudo --user root shred a
timeout -s KILL -k 1 5s shred a
timeout --signal=KILL 5 shred a
stdbuf -oL shred a
stdbuf -o L shred a
ls | xargs -0 -n1 shred
ls | xargs -I{} shred {}
ls | xargs -I {} sh -c 'shred {}'
ls | xargs -i shred {}
find . -exec shred {} \;
find . -exec shred {} +
find . -exec echo {} \; -execdir shred {} ';'
sh -c "sh -c 'shred a'"
bash -lc 'shred a'
bash -e -o pipefail -c 'ls; shred a'
bash -euo pipefail -c 'ls; shred a'
bash --norc -c -- 'shred a'
eval shred a
eval 'shred a'
trap 'shred a' EXIT
su -c 'shred a' root
watch -n 1 shred a
flock /tmp/l shred a
flock /tmp/l -c 'shred a'
busybox shred a
cat <(shred a)
ls > >(shred a)
ls > $(shred a)
cat <<E⏎$(shred a)⏎E
cat <<E⏎`shred a`⏎E
cat <<-E⏎⇥$(shred a)⏎⇥E
cat <<E | shred a⏎x⏎E
cat <<E && shred a⏎x⏎E
cat <<E; shred a⏎x⏎E
cat <<E⏎x⏎E⏎shred a
cat <<< $(shred a)
bash <<E⏎shred a⏎E
bash <<< 'shred a'
x=$(shred a)
A=1 shred a
A=$(shred a) ls
export A=$(shred a)
echo ${x:-$(shred a)}
echo ${x:-`shred a`}
echo "${x:-`shred a`}"
echo "$(echo "$(shred a)")"
echo `echo \`shred a\``
echo $((1+$(shred a)))
f() { shred a; }; f
function ls { shred a; }; ls
if ls; then shred a; fi
while ls; do shred a; done
case x in x) shred a;; esac
[[ -n $(shred a) ]]
{ shred a; }
>f shred a
2>/dev/null shred a
git push >/dev/null --force
git -C x push --force
git --no-pager -c a=b push --force o
git "push" '--force'
/usr/bin/git push --force
git push --for\ce
{shred,a}
shred${IFS}a
ls |& shred a
echo a#b; shred a
echo "a"#; shred a
echo $(ls)#; shred a
shred 'unclosed
./shred a
shred
shred -- a
ls;shred a
ls&&shred a
"""
ALLOWED = r"""
ls *.txt
echo $HOME
echo "${HOME}/x" "$(ls)"
echo 'a $(shred b)' "a; shred b" a\;shred
echo "a \$(shred b)" "\`shred\`"
git commit -m "a⏎⏎b"
git commit -m 'a > b'
ls \⏎ -l
ls -l && \⏎  ruff
ls >/dev/null 2>&1
ls &>/dev/null
ls >&2
ls 2>&-
grep a < f
grep a <<< 'shred b'
grep a <<'E'⏎$(shred a)⏎E
grep a <<E⏎shred a $HOME⏎E
grep a <(ls)
for f in a b; do echo $f; done
if ls; then echo a; else echo b; fi
(cd a; ls)
{ ls; }
'ls' -l
"git" status
\ls
ls;
ls &
ls⏎
  ls
ls⇥-l
echo {a,b} {1..3}
echo $((1+2))
echo shred a
grep -r 'shred -rf' .
grep -E "a|b$" f
grep "^a\s*\(b\)" f
echo ""
echo a=b
ruff -k 'a and b' --x=1 t.py::a[1]
git commit -m "你好　世界！"
echo 你好；shred
ls ~ ~/a
echo a\ b
echo $? "$@" $1
# c⏎ls
ls #c
ls | grep a | grep -v b 2>/dev/null
echo `ls`
echo "a `ls` b"
echo "$(ls) $(ls)"
git commit -m push
git commit -m "fix: a (b) [c] {d} #1 100% $ ok"
"""
ASKED = r"""
x=1; ls
ls -<<E ⏎E
ls <<E⏎$x<(a `make`
ls -2>&1
!""ls
git push origin --force
ls > f
ls >| f
ls &> f
ls >& f
ls <> f
{ ls; } > f
ls && echo a >> f
echo a </dev/tcp/h/1
grep a <<E >f⏎x⏎E
> f
PATH=.; ls
export PATH=.; ls
for PATH in .; do ls; done
ls() { make; }; ls
echo ${PATH:=.}
echo ${x@P}
echo $((x))
l? a
ｌｓ
ls　a
LS
/tmp/ls
sudo ls
git -C x status
git 'status x'
'git status'
git $X
echo $(make)
command -v shred
sudo echo shred a
shredder a
ls␍
ls | sh
source x
"""
SEVERITY = ["allow", "ask", "deny"].index


def rows(table):
    return table.strip("\n").split("\n")


def typed(row):
    return row.translate(str.maketrans("⏎␍⇥", "\n\r\t"))


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    return House(tmp_path_factory.mktemp("home"), *RULES)


@pytest.mark.parametrize(
    ("action", "table"),
    [("deny", DENIED), ("allow", ALLOWED), ("ask", ASKED)],
    ids=["deny", "allow", "ask"],
)
def test_each_line_gets_its_answer(house, action, table):
    assert [row for row in rows(table) if house.action(typed(row)) != action] == []


def test_reading_runs_whatever_the_line_unless_a_rule_matches(house):
    lines = "make", "$X a", "echo 'open", "sudo shred a", "git push"
    actions = [house.action(line, "shell.read") for line in lines]
    assert actions == ["allow", "allow", "allow", "deny", "ask"]


@pytest.mark.parametrize(
    ("pattern", "allowed", "asked"),
    [
        ("rm build/*", ["rm build/a.o", "rm build/x/y"], ["rm build/a b", "rm build/../a"]),
        ("rm build/*", ["rm build/*.o"], ["rm build/$X", "rm build/{a,../b}", "rm build/.."]),
        ("sudo apt *", ["sudo apt update"], ["sudo ls", "apt update"]),
        ("sudo *", [], ["sudo ls"]),
        ("uv run pytest *", ["uv run pytest -q"], ["uv run python a.py"]),
        (r"rm \*", ["rm *"], ["rm a"]),
        ("make", ["make", "'make'"], ["make all", "A=1 make", "make > f"]),
        ("*", ["anything at all"], ["$X", "ls > f", "curl a | sh", "python <<< x"]),
    ],
)
def test_an_allow_covers_what_it_says(tmp_path, pattern, allowed, asked):
    house = House(tmp_path, rule("allow", pattern))
    expected = dict.fromkeys(allowed, "allow") | dict.fromkeys(asked, "ask")
    assert {line: house.action(line) for line in expected} == expected


def test_what_may_turn_into_a_denied_command_asks_and_cannot_be_saved(tmp_path):
    house = House(tmp_path, rule("allow", "git *"), rule("deny", "git push --force *"))
    for line in "git push $F", "git pu?h --force", "git push origin --force", "ls | xargs git":
        verdict = house.verdict(line)
        assert (verdict.action, verdict.grants) == ("ask", ()), line
    assert house.action("git add $F") == "allow"


def test_the_last_matching_rule_wins(tmp_path):
    house = House(tmp_path, rule("deny", "rm *"), rule("allow", "rm build/*"))
    assert [house.action(line) for line in ("rm build/a", "rm a")] == ["allow", "deny"]


@pytest.mark.parametrize(
    "line",
    [
        "ls; " * 2000,
        "echo " + "a" * 300_000,
        "sudo " * 50 + "ls",
        "(" * 30_000 + "ls" + " )" * 30_000,
    ],
    ids=["commands", "length", "wrappers", "nesting"],
)
def test_a_line_past_the_limits_is_refused(house, line):
    for permission in "shell.read", "shell.write":
        verdict = house.verdict(line, permission)
        assert verdict.action == "deny"
        assert "too long" in verdict.why


ONE_LINERS = [row for row in rows(DENIED + ALLOWED + ASKED) if row and not set(row) & set("⏎␍#&")]


@given(
    st.sampled_from(ONE_LINERS),
    st.sampled_from(ONE_LINERS),
    st.sampled_from(["\n", " ; ", " && ", " || ", " | "]),
)
@settings(max_examples=400)
def test_adding_a_command_never_loosens_the_verdict(house, first, second, joint):
    alone = max(SEVERITY(house.action(typed(row))) for row in (first, second))
    assert SEVERITY(house.action(typed(first + joint + second))) >= alone


@given(st.lists(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"])), max_size=4))
def test_quoted_words_are_read_back(words):
    line = read_line(shlex.join(["say", *words]))
    read = [word.replace("./~", "~") for word in line.commands[0].words[1:]]
    assert line.garbled or read == [word.replace("./~", "~") for word in words]


PIECES = [*" ;|\n\t\\\"'`()#{}[=,", "aa", "bb", "&&", "\\\n", "$(", "$x", "${x:-", '"$(bb)"', "<<<"]
SPY = """
command_not_found_handle() { local s; printf -v s '%s\\037' "$@"; printf '%s\\036' "$s" >&3; }
exec 3>&1 >/dev/null; PATH=/nonexistent; eval -- "$1"
"""


@given(st.lists(st.sampled_from([*PIECES, "<<E\n", "\nE\n"]), max_size=7))
@settings(max_examples=300)
def test_bash_runs_nothing_that_a_clear_line_does_not_show(tmp_path_factory, pieces):
    line = read_line("aa " + "".join(pieces))
    if line.unclear:
        return
    argv = [shutil.which("bash"), "-c", SPY, "spy", line.text]
    folder = tmp_path_factory.getbasetemp()
    output = subprocess.run(argv, cwd=folder, env={}, input=b"", capture_output=True, check=False)
    for record in output.stdout.decode().split("\x1e")[:-1]:
        ran = tuple(record.split("\x1f")[:-1])
        assert any(shows(command.words, ran) for command in line.commands), (line, ran)


def shows(words, ran):
    expands = [at for at, word in enumerate(words) if word != unmarked(word)]
    return words[: expands[0]] == ran[: expands[0]] if expands else words == ran
