"""`/usage`, and the text of `guanjia usage`."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta

from brain.commands import Command
from brain.context import Context
from brain.people import OWNER_SCOPE
from brain.words import Language, Words
from skills.budget.ledger import Column, Ledger, Total

DAYS = 7
LINES_IN_CHAT = 8

HELP = Words("What the model has cost", "模型花费")
NOTHING = Words("No model calls in the last {days} days.", "最近 {days} 天没有模型调用。")
HEADINGS: dict[Column, Words] = {
    "day": Words("By day, last {days} days", "按天（最近 {days} 天）"),
    "chat": Words("By chat", "按聊天"),
    "job": Words("By job", "按任务"),
    "purpose": Words("By purpose", "按用途"),
}
LINE = Words(
    "{name}: {cost} · calls {calls} · cache {share:.0%}",
    "{name}：{cost} · 调用 {calls} 次 · 缓存命中 {share:.0%}",
)
UNPRICED = Words("{count:,} tokens with no known price", "{count:,} token（价格未知）")

Tables = Mapping[Column, Sequence[Total]]


def tables(ledger: Ledger, today: date, days: int, **only: str) -> Tables:
    return {by: ledger.totals(by, today - timedelta(days - 1), **only) for by in HEADINGS}


def render(found: Tables, days: int, language: Language, names: Callable[[str], str] = str) -> str:
    def line(total: Total) -> str:
        costs = [] if total.usd is None else [f"${total.usd:.{2 if total.usd >= 0.1 else 4}f}"]
        if total.unpriced_tokens:
            costs.append(UNPRICED.format(count=total.unpriced_tokens)[language])
        facts = {"cost": " + ".join(costs), "calls": total.calls, "share": total.cache_share}
        return LINE.format(name=names(total.name), **facts)[language]

    sections = (
        "\n".join([HEADINGS[by].format(days=days)[language], *map(line, totals)])
        for by, totals in found.items()
        if totals
    )
    return "\n\n".join(sections) or NOTHING.format(days=days)[language]


def usage_command(
    ledger: Ledger, today: Callable[[], date], names: Callable[[str], str]
) -> Command:
    async def run(context: Context, _: str) -> str:
        only = {} if context.scope == OWNER_SCOPE else {"chat": context.place.chat}
        only |= {} if context.requester.role == "owner" else {"person": context.requester.id}
        found = tables(ledger, today(), DAYS, **only)
        dearest = {by: totals[:LINES_IN_CHAT] for by, totals in found.items()}
        return render(dearest, DAYS, context.language, names)

    return Command("usage", HELP, run)
