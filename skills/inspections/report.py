"""How a report reads: as a card on a phone, and as text for a terminal or a model."""

import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from brain.digest import digest
from brain.posts import Button, Card, Chart, Code, Markdown, Part, Plain
from brain.schedule import shown
from brain.words import Words, age
from skills.inspections.checks import BaseCheck
from skills.inspections.findings import State
from skills.inspections.folder import REPORT
from skills.inspections.life import Change
from skills.inspections.record import Report, key_of

# A card must stay one message on every platform, which gives it 3,000 characters.
ITEMS_CHARS, EVIDENCE_CHARS, EXPLANATION_CHARS = 1200, 700, 700
MOST_ITEMS, MOST_CHARTS, CHART_POINTS = 10, 3, 48

MARKS = {"critical": "🔴", "warning": "🟠", "info": "🔵"}
STATUSES = {
    "new": Words("new", "新增"),
    "flapping": Words("flapping", "反复出现"),
    "open": Words("still open", "仍未恢复"),
    "resolved": Words("resolved", "已恢复"),
}
COUNT = Words("{count} {status}", "{count} 项{status}")
FINE = Words("all is well", "一切正常")
LASTED = Words("{status}, {age}", "{status}，持续 {age}")
ENDED = Words("{status} after {age}", "{status}，历时 {age}")
WAS = Words("Was: {summary}", "此前：{summary}")
MORE = Words("… and {count} more; ask me for them.", "……另有 {count} 项，可以问我。")
FOOTER = Words("{when} · checks run: {checks}", "{when} · 共 {checks} 项检查")
LATE = Words(" · late, due {when}", " · 补发，原定 {when}")
BUTTONS = {
    "acknowledge": Words("Acknowledge", "知道了"),
    "snooze": Words("Snooze 4 h", "4 小时后再说"),
    "investigate": Words("Investigate", "排查"),
}


def charts_for(
    state: State, checks: Sequence[BaseCheck], items: Sequence[Change], zone: tzinfo
) -> tuple[Chart, ...]:
    """Trends of the checks in the report, worst first; of any check where there are no items."""
    tracks = {check.title: state.of(check.key) for check in checks}
    titles = dict.fromkeys(item.finding.title for item in items) or tracks
    charts = []
    for title in titles:
        if (track := tracks.get(title)) and len(track.trend) > 2:
            trend = track.trend[-CHART_POINTS:]
            points = tuple((f"{at.astimezone(zone):%m-%d %H:%M}", value) for at, value in trend)
            unit = f" ({track.unit})" if track.unit else ""
            charts.append(Chart(title=_cut(title, 40) + unit, points=points))
    return tuple(charts[:MOST_CHARTS])


def card_for(report: Report, zone: tzinfo) -> Card:
    language, room, chosen = report.language, ITEMS_CHARS, {}
    # Changes get their room first: they are why the card comes.
    numbered = sorted(enumerate(report.items, 1), key=lambda pair: not pair[1].wakes)
    for number, item in numbered[:MOST_ITEMS]:
        line = _cut(f"{number}. {line_for(report, item)}", ITEMS_CHARS // 2)
        if (room := room - len(line)) < 0:
            break
        chosen[number] = item, line
    lines = [chosen[number] for number in sorted(chosen)]
    unresolved = [item for item in report.items if item.status != "resolved"]
    proven = [i for i, _ in lines if i.status != "resolved" and i.finding.symptom.evidence]
    if any(item.wakes for item in report.items):  # beside a change, old evidence is only noise
        proven = [item for item in proven if item.wakes]
    parts: list[Part] = []
    for item, line in lines:
        parts.append(Plain(text=line))
        if item in proven[:3]:
            parts.append(Code(text=_excerpt(item, (EVIDENCE_CHARS + room) // len(proven[:3]))))
    if more := len(report.items) - len(lines):
        parts.append(Plain(text=MORE.format(count=more)[language]))
    worst = unresolved[0].finding.severity if unresolved else "none"
    tones = {"critical": "danger", "warning": "warning", "info": "info", "none": "success"}
    keys = [key_of(i.finding) for i in unresolved if i.finding.symptom.nature != "news"]
    offered = list(BUTTONS) if keys else ["investigate"] if unresolved else []
    return Card(
        id=report.id,
        kind=REPORT,
        title=title_for(report),
        tone=tones[worst],
        parts=(*parts, *report.charts, Plain(text=_footer(report, zone))),
        buttons=tuple(Button(id=id, label=BUTTONS[id][language]) for id in offered),
        data={"inspection": report.name, "findings": json.dumps(keys), "language": language},
        live=True,
    )


def explained(card: Card, explanation: str) -> Card:
    part = Markdown(text=_cut(explanation.strip(), EXPLANATION_CHARS))
    return card.model_copy(update={"parts": (part, *card.parts)}) if part.text else card


def text_for(report: Report, zone: tzinfo, chars: int | None = None) -> str:
    """Numbered as on the card. Given `chars`, evidence gives way first, and then items."""

    def sections() -> Iterator[str]:
        used = 0
        for number, item in enumerate(report.items, 1):
            if chars and used > chars:
                yield f"… and {len(report.items) - number + 1} more"
                return
            evidence = item.finding.symptom.evidence if not chars or used < chars // 2 else ""
            yield (section := f"{number}. {line_for(report, item)}\n{evidence}".strip())
            used += len(section)

    return "\n\n".join([title_for(report), *sections(), _footer(report, zone)])


def title_for(report: Report) -> str:
    language, counts = report.language, Counter[str](item.status for item in report.items)
    said = [
        COUNT.format(count=counts[s], status=w)[language] for s, w in STATUSES.items() if counts[s]
    ]
    colon, comma = ("：", "，") if language == "zh" else (": ", ", ")
    return f"{_cut(report.name, 60)}{colon}{comma.join(said) or FINE[language]}"


def line_for(report: Report, item: Change) -> str:
    finding, language, resolved = item.finding, report.language, item.status == "resolved"
    status, summary = STATUSES[item.status], finding.symptom.summary
    if (lasted := report.at - finding.since).total_seconds() >= 60:
        status = (ENDED if resolved else LASTED).format(status=status, age=age(lasted))
    if resolved:
        summary = WAS.format(summary=summary)
    mark = "✅" if resolved else MARKS[finding.severity]
    heading = f"{mark} {_cut(finding.title, 100)} · {status[language]}"
    return f"{heading}\n{summary[language]}\n{finding.symptom.url}".strip()


def _footer(report: Report, zone: tzinfo) -> str:
    footer = FOOTER.format(when=shown(report.at, zone), checks=report.checks)[report.language]
    late = report.late and LATE.format(when=shown(report.late, zone))[report.language]
    return footer + (late or "")


def _excerpt(item: Change, chars: int) -> str:
    evidence = item.finding.symptom.evidence
    return digest(io.BytesIO(evidence.encode(errors="replace")), chars, "")


def _cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"
