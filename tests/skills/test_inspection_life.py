from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.words import Words
from skills.inspections.checks import CommandCheck
from skills.inspections.findings import BLIND, Reading, State, Symptom, gist, reading
from skills.inspections.life import CALM_RUNS, MAX_POINTS, advance

START = datetime(2027, 1, 1, tzinfo=UTC)
SAID = Words("said", "说")
SEEN = {
    ".": Reading(value=1),
    "x": reading(Symptom(summary=SAID, cause="x")),
    "y": reading(Symptom(summary=SAID, cause="y")),
    "m": reading(Symptom(summary=SAID, cause="m", mild=True)),
    "?": reading(Symptom(summary=SAID, subject=BLIND)),
    "e": reading(Symptom(summary=SAID, subject="e", nature="recurring")),
    "n": reading(Symptom(summary=SAID, subject="n", nature="news")),
}


def live(runs, hours=1, **options):
    check, state, history = CommandCheck(kind="command", run="x", **options), State(), []
    for number, run in enumerate(runs):
        at = START + timedelta(hours=hours * number)
        state, changes = advance(state, [(check, SEEN[run])], at)
        history.append(changes)
    return state, history


def told(runs, **options):
    """For each run, the first letters of its statuses; capitals for a check that could not run."""
    return " ".join(
        "".join(
            c.status[0].upper() if c.finding.symptom.subject == BLIND else c.status[0] for c in run
        )
        or "-"
        for run in live(runs, **options)[1]
    )


@pytest.mark.parametrize(
    ("runs", "options", "expected"),
    [
        (".xx..", {}, "- n o r -"),
        ("xy.", {}, "n n r"),
        ("xx.xyxx.", {"after": 3}, "- - - - - n o r"),
        ("x??x.", {}, "n No Oo oR r"),
        ("x?x", {"after": 2}, "- - n"),
        ("x.x.x.x......", {}, "n r n r f o o o o o o o r"),
        ("x.x.xxxxxxx", {}, "n r n r f o o o o n o"),
        ("xyxyxyxy", {}, "n n n n f o o o"),
        ("m.m.m.xm", {"severity": "critical"}, "n r n r f o f o"),
        ("e.e....", {"hours": 10, "after": 5}, "n o o o o r -"),
        ("nn.", {"after": 5}, "n n -"),
    ],
)
def test_the_life_of_a_finding(runs, options, expected):
    assert told(runs, **options) == expected


def test_a_finding_keeps_its_start_while_its_cause_changes():
    _, history = live(".xxy", after=2)
    assert history[-1][0].finding.since == START + timedelta(hours=1)
    assert history[-1][0].finding.signature != history[-2][0].finding.signature


@given(st.text(".xy?", max_size=30), st.sampled_from(".x"), st.integers(1, 3))
def test_the_last_word_is_true_once_things_settle_and_then_all_is_quiet(runs, steady, after):
    state, history = live(runs + steady * (CALM_RUNS + after + 1), after=after)
    last = {c.finding.symptom.subject: c.status for run in history for c in run if c.wakes}
    still = {subject: status for subject, status in last.items() if status != "resolved"}
    assert still == ({"": "new"} if steady == "x" else {})
    assert not any(change.wakes for change in history[-1])
    assert State.model_validate_json(state.model_dump_json()) == state


def test_the_worst_comes_first_and_state_stays_small():
    checks = [CommandCheck(kind="command", run=s, severity=s) for s in ("info", "critical")]
    _, changes = advance(State(), [(check, SEEN["x"]) for check in checks], START)
    assert [change.finding.severity for change in changes] == ["critical", "info"]
    [track] = live("x" + "." * 400)[0].tracks.values()
    assert (track.findings, len(track.trend)) == ({}, MAX_POINTS)


@given(st.datetimes(), st.uuids(), st.integers(0), st.binary(min_size=20, max_size=20))
def test_a_gist_ignores_times_ids_hashes_and_temp_paths(at, uuid, number, digest):
    def line(at, uuid, number, digest):
        at = at.replace(year=max(at.year, 1000))
        return (
            f"{at.isoformat()} [{at:%a %b %e %I:%M %p}] req={uuid} lost after {number}ms "
            f"at {digest.hex()[:7]} in /tmp/{digest.hex()}/x，第{number}次"
        )

    usual = line(START.replace(tzinfo=None), "0" * 32, 1, b"1234")
    assert gist(line(at, uuid, number, digest)) == gist(usual)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("db1 refused", "db2 refused"),
        ("KeyError: user", "KeyError: name"),
        ("invalid: token", "invalid: password"),
        ("request: timeout", "request: refused"),
        ("postgres1 is down", "rabbitmq1 is down"),
        ("/var/log full", "/var/lib full"),
        ("连接超时", "连接被拒绝"),
    ],
)
def test_a_gist_keeps_what_tells_errors_apart(one, other):
    assert gist(one) != gist(other)
