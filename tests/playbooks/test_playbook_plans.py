import pytest
from hypothesis import given
from hypothesis import strategies as st

from brain.items import Returned, Said
from brain.people import OWNER_SCOPE
from brain.words import Problem
from skills.playbooks.choosing import catalogue, choose, manual
from skills.playbooks.interpreter import RESUME, Checkpoint, advance
from skills.playbooks.library import ALL, LIBRARY
from skills.playbooks.plan import SHIPPED, Unclear
from skills.playbooks.steps import Tier
from skills.repos.manifest import Manifest, Registry

REVIEW = (SHIPPED / "pr-review.yaml").read_text()
FETCH = {"id": "source", "use": "fetch"}


@pytest.fixture
def home(tmp_path):
    Registry(tmp_path).add("shop", Manifest(path=tmp_path))
    (tmp_path / "playbooks").mkdir()
    return tmp_path


def plan_for(home, name="pr-review", **params):
    return choose(home, OWNER_SCOPE, name, "", params)


def play(plan, answer, history=()):
    """Runs the interpreter alone. `answer` gives a call's checkpoint, or None for a success."""
    history, keys = list(history), []
    while (progress := advance(plan, history, ALL, "en")).calls:
        for call in progress.calls:
            keys.append(key := call.input["key"])
            data = (answer(key) or Checkpoint(value={"lacking": {}})).model_dump()
            history.append(Returned(call=call.id, text="", data=data))
    assert len({item.call for item in history if item.type == "returned"}) >= len(keys)
    return keys, progress, history


def test_a_link_to_nothing_does_not_cost_the_other_playbooks(home):
    before = catalogue(home)
    (home / "playbooks/gone.yaml").symlink_to("nowhere")
    assert catalogue(home) == before


def test_every_shipped_playbook_passes_planning(home):
    assert [entry["name"] for entry in catalogue(home) if entry["status"] == "broken"] == []
    assert "explore(source: Source, question: str) -> Answer" in manual(home, OWNER_SCOPE)
    assert "push(" not in manual(home, OWNER_SCOPE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("use: verify", "use: verfy", "no step 'verfy'"),
        ("retries: 2", "retrys: 2", "Did you mean retries"),
        ("{pr: $pr}", "{number: $pr}", "'number' is not an input"),
        ("reviews: $lenses", "reviews: $later", r"\$later is neither"),
        ("reviews: $lenses", "reviews: $source", r"does not take \$source"),
        (", reviews: $lenses", "", "'reviews' is missing"),
        ("when: $post", "when: $source.nothing", "neither"),
        ("when: $post", "foreach: $post", "foreach does not take"),
        ("source: $source, review:", "source: {commit: a, branch: b}, review:", "does not take"),
        ("lens: $item", "lens: ￥item", "does not take '￥item'"),
        ("id: checked", "id: pr", "already in use"),
        ("use: post_review", "use: push", "may not use push"),
        ("kind: review", "kind: inquiry", "may not use post_review"),
        ("status: active", "status: Retired", "is retired"),
        ("version: 1", "version: 2", "version"),
        ("requires: [forge, model]", "requires: [forge，model]", "requires"),
        ("kind: review", "kind：review", "not valid YAML"),
    ],
)
def test_a_mistake_fails_at_planning_and_is_named(home, old, new, cause):
    assert old in REVIEW
    (home / "playbooks/pr-review.yaml").write_text(REVIEW.replace(old, new))
    with pytest.raises(Problem, match=cause):
        plan_for(home, pr=1)


def test_a_file_saved_on_windows_gives_the_same_plan(home):
    shipped = plan_for(home, pr="＃１２")
    (home / "playbooks/PR-Review.YML").write_text(REVIEW, "utf-8-sig", newline="\r\n")
    assert plan_for(home, pr=12) == shipped


def test_a_locked_playbook_cannot_be_replaced(home):
    (home / "playbooks/repo-rebase.yaml").write_text(REVIEW)
    with pytest.raises(Problem, match="is locked"):
        plan_for(home, "repo-rebase")


def test_an_unclear_request_gets_a_question(home):
    with pytest.raises(Unclear, match="the pull request's number"):
        plan_for(home)
    with pytest.raises(Problem, match="pr does not take -1"):
        plan_for(home, pr=-1)
    Registry(home).add("docs", Manifest(path=home))
    with pytest.raises(Unclear, match=r"Which repository\? Known: docs, shop"):
        plan_for(home, pr=1)


@pytest.mark.parametrize("name", [name for name, step in LIBRARY.items() if step.tier])
def test_a_generated_plan_that_writes_is_refused(home, name):
    with pytest.raises(Problem, match="which writes"):
        choose(home, OWNER_SCOPE, "", "", {}, steps=[FETCH, {"id": "next", "use": name}])


def test_every_step_that_reaches_outside_declares_it():
    silent = {name for name, step in LIBRARY.items() if step.tier and not step.touches}
    assert silent == {"keep_fix", "try_rebase", "take_job", "review_patch"}  # our own files only


def test_a_candidate_only_reads(home):
    (home / "playbooks/mine.yaml").write_text(REVIEW.replace("status: active\n", ""))
    plan = plan_for(home, "mine", pr=1, post=True)
    keys, progress, _ = play(plan, lambda key: None)
    assert plan.tier == Tier.READ and "posted" not in keys
    assert progress.gaps == ["posted: this run only reads"]


def test_only_a_transient_failure_is_retried_and_resuming_keeps_what_was_done(home):
    plan = plan_for(home, pr=1)
    for kind, tries, ending in ("transient", 2, "blocked"), ("failed", 1, "failed"):
        failures = {"lenses.2": Checkpoint(failure=kind, text="no")}
        keys, progress, history = play(plan, failures.get)
        assert (keys.count("lenses.2"), progress.ending, keys[-1]) == (tries, ending, "finish")
    keys, progress, _ = play(plan, {}.get, [*history, Said(text="", words=RESUME)])
    assert (keys, progress.ending) == (["start", "lenses.2", "checked", "finish"], "done")


def test_any_pattern_of_failures_ends_and_no_success_is_repeated(home):
    plan = plan_for(home, pr=1, post=True)

    @given(st.lists(st.sampled_from([None, None, "transient", "blocked", "declined"])))
    def holds(kinds):
        left, done = iter(kinds), []

        def answer(key):
            assert key not in done
            if kind := next(left, None):
                return Checkpoint(failure=kind)
            done.append(key)

        keys, progress, _ = play(plan, answer)
        assert keys[-1] == "finish" and (progress.ending == "done") == ("posted" in done)

    holds()
