"""Decides what a run does next: a pure function of its plan and its history.

A step is a tool call and its value is that call's result, so the journal is the only checkpoint.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from brain.items import Call, Item, Returned, Said
from brain.values import Frozen, Json
from brain.words import Language, Words
from skills.playbooks.plan import Plan, Use, is_reference
from skills.playbooks.steps import FailureKind, Step

RESUME = "/resume"  # as a message's words: what failed or was lacking is tried afresh

DECLINED = Words("It was not approved.", "未获批准。")
READ_ONLY = Words("this run only reads", "本次运行只读")
GAPS = Words("**Gaps**", "**未覆盖**")
ENDINGS: dict[str, Words] = {
    "done": Words("done", "已完成"),
    "declined": Words("not approved", "未获批准"),
    "blocked": Words("blocked", "受阻"),
    "failed": Words("failed", "失败"),
}
GO_ON = Words("Run `{run}` can be resumed from here.", "运行 `{run}` 可以从这里继续。")


class Checkpoint(Frozen):
    """The data of a step's result."""

    step: str = ""
    value: Json = Field(default_factory=dict)
    text: str = ""  # its part of the report, or why it failed
    failure: FailureKind | None = None


@dataclass
class Progress:
    """Where a run stands. Without calls to make, it is over."""

    calls: list[Call] = field(default_factory=list)
    ending: str = "done"
    why: str = ""
    paragraphs: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def report(self, plan: Plan, run: str, language: Language) -> str:
        title = f"**{plan.name} · {plan.repo}: {ENDINGS[self.ending][language]}**"
        gaps = [GAPS[language], "\n".join(f"- {gap}" for gap in self.gaps)] if self.gaps else []
        end = [self.why, GO_ON.format(run=run)[language]] if self.why else []
        return "\n\n".join(filter(None, [title, *self.paragraphs, *gaps, *end]))


class Past:
    """The results in a history, by the step's key: its id, and in a `foreach` its number."""

    def __init__(self, history: Sequence[Item], language: Language) -> None:
        self.done: dict[str, Checkpoint] = {}
        self.failures: dict[str, list[Checkpoint]] = defaultdict(list)
        self._calls: Counter[str] = Counter()
        for item in history:
            if isinstance(item, Said) and item.words == RESUME:
                self.failures.clear()
                self.done = {k: c for k, c in self.done.items() if k not in ("start", "finish")}
            elif isinstance(item, Returned):
                key = item.call.partition("#")[0]
                self._calls[key] += 1
                if (result := _checkpoint(item, language)).failure:
                    self.failures[key].append(result)
                else:
                    self.done[key] = result

    def call(self, key: str, step: str, given: Json) -> Call:
        input = {"key": key, "retry": len(self.failures[key]), "given": given}
        return Call(id=f"{key}#{self._calls[key]}", name=f"step_{step}", input=input)


def advance(
    plan: Plan, history: Sequence[Item], library: Mapping[str, Step], language: Language
) -> Progress:
    """`start` finds which capabilities are lacking; `finish` clears up and escalates."""
    past, progress, values = Past(history, language), Progress(), dict(plan.params)
    for use in Use(id="start", use="start"), *plan.playbook.steps:
        step = library[use.use]
        rounds = _rounds(use, step, values)
        lacking = values.get("start", {}).get("lacking", {})
        gaps = [lacking[need] for need in step.needs if need in lacking]
        gaps = [READ_ONLY[language]] if step.tier > plan.tier else gaps
        if rounds and gaps and not rounds.keys() <= past.done.keys():
            progress.gaps.append(f"{use.id}: {gaps[0]}")
            continue
        for key, given in rounds.items():
            _consider(use, key, given, past, progress)
        if progress.why:
            progress.calls = []
        if progress.calls or progress.why:
            break
        if results := [past.done[key].value for key in rounds if key in past.done]:
            values[use.id] = results if use.foreach else results[0]
    if not (progress.calls or "finish" in past.done or past.failures["finish"]):
        trouble = progress.why if progress.ending in ("blocked", "failed") else ""
        progress.calls = [past.call("finish", "finish", {"trouble": trouble})]
    return progress


def _consider(use: Use, key: str, given: Json, past: Past, progress: Progress) -> None:
    failures = past.failures[key]
    if key in past.done:
        progress.paragraphs.append(past.done[key].text)
    elif not failures or (failures[-1].failure == "transient" and len(failures) <= use.retries):
        progress.calls.append(past.call(key, use.use, given))
    elif use.optional:
        progress.gaps.append(f"{key}: {failures[-1].text}")
    else:
        kind = failures[-1].failure or "failed"
        progress.ending = "blocked" if kind == "transient" else kind
        progress.why = f"{key}: {failures[-1].text}"


def _rounds(use: Use, step: Step, values: Json) -> dict[str, Json]:
    """The inputs of each call. There is none if `when` is false or a needed step did not run."""
    if use.when and not _resolve(use.when, values):
        return {}
    rounds = {}
    for number, item in enumerate((_resolve(use.foreach, values) or ()) if use.foreach else [""]):
        given = {key: _resolve(v, values | {"item": item}) for key, v in use.given.items()}
        given = {key: value for key, value in given.items() if value is not None}
        if all(key in given or not f.is_required() for key, f in step.takes.model_fields.items()):
            rounds[f"{use.id}.{number + 1}" if use.foreach else use.id] = given
    return rounds


def _resolve(given: Any, values: Json) -> Any:
    if not is_reference(given):
        return given
    name, _, part = given[1:].partition(".")
    return values.get(name, {}).get(part) if part else values.get(name)


def _checkpoint(item: Returned, language: Language) -> Checkpoint:
    """A result without data is the kernel's: the step was refused, stopped or never ran."""
    if item.data:
        return Checkpoint.model_validate(item.data)
    if item.text.startswith("Denied by"):
        return Checkpoint(failure="declined", text=DECLINED[language])
    return Checkpoint(failure="blocked", text=item.text.partition(" Do not ")[0])
