"""`guanjia dream`: distil the conversations now, beside a running bot or without one."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import FAILED, AsJson, either, language, print_json, scope_named, setting_up

if TYPE_CHECKING:
    from bot.house import House

app = typer.Typer()


@app.command(help=either("Distil conversations into memory now.", "立即从对话中整理记忆。"))
def dream(
    scope: Annotated[str, typer.Option(help=either("Only this scope.", "只整理这个范围。"))] = "",
    as_json: AsJson = False,
) -> None:
    import asyncio

    from bot.features import furnish
    from bot.house import House
    from bot.platforms import Platforms
    from bot.settings import NO_KEY, BadSettings
    from bot.startup import started
    from skills.remembering.dreams import UNCHANGED

    home, settings = setting_up()
    if not settings.has_model:
        raise BadSettings(NO_KEY)
    with started(home, settings, "dream") as secrets:
        house = House(home, settings, secrets, Platforms(home, settings), [], language(settings))
        changes, failed = asyncio.run(_dream(furnish(house), scope))
    if as_json:
        print_json({"changes": changes, "failed": failed})
    elif changes or not failed:
        lines = (line for name, diff in changes.items() for line in (f"{name}:", *diff))
        shown = ("".join(filter(str.isprintable, line)) for line in lines)
        typer.echo("\n".join(shown) or UNCHANGED[house.language])
    if failed:
        raise typer.Exit(FAILED)


async def _dream(house: House, only: str) -> tuple[dict[str, list[str]], list[str]]:
    """Each scope's diff, and the scopes that failed. The cards with Undo come in the morning."""
    from bot.features.memory import dreams_of
    from brain.words import Problem

    dreams, changes, failed = dreams_of(house), {}, []
    house.threads.catch_up()
    async with house.closing:
        house.closing.push_async_callback(house.provider.close)
        for scope in [scope_named(only)] if only else dreams.scopes():
            try:
                if report := await dreams.dreamer.dream(scope):
                    changes[str(scope)] = await dreams.diff(scope, report)
            except Problem as problem:
                typer.echo(f"{scope}: {problem.words[house.language]}", err=True)
                failed.append(str(scope))
    return changes, failed
