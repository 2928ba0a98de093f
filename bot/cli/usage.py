"""`guanjia usage`."""

from typing import Annotated

import typer

from bot.cli.common import AsJson, either, language, print_json, setting_up

app = typer.Typer()
Days = Annotated[int, typer.Option(min=1, max=3660, help=either("How far back.", "统计多少天。"))]


@app.command(help=either("Show cost by day, chat and job.", "按天、聊天和任务查看花费。"))
def usage(days: Days = 7, as_json: AsJson = False) -> None:
    from dataclasses import asdict
    from datetime import datetime

    from skills.budget.ledger import Ledger
    from skills.budget.report import render, tables

    home, settings = setting_up()
    found = tables(Ledger(home), datetime.now(settings.zone).date(), days)
    if not as_json:
        return print(render(found, days, language(settings)))
    print_json(
        {
            f"by_{by}": [asdict(total) | {"cache_share": total.cache_share} for total in totals]
            for by, totals in found.items()
        }
    )
