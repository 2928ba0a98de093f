"""What every command shares. Command modules import the rest late, so that --help is quick."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast
from unicodedata import normalize

import typer

from bot.home import home_path, saved_language
from brain.words import Language, Problem, Words

if TYPE_CHECKING:
    from bot.settings import Settings
    from brain.people import Scope

FAILED, USAGE, BLOCKED = 1, 2, 3
YES, NO = ("y", "yes", "是", "好", "要"), ("n", "no", "否", "不", "不要")


def language(settings: Settings | None = None) -> Language:
    if settings and settings.language != "auto":
        return settings.language
    own = os.environ.get("GUANJIA_LANGUAGE") or saved_language(home_path())
    named = (own, *(os.environ.get(name, "") for name in ("LC_ALL", "LC_MESSAGES", "LANG")))
    chosen = next((v for name in named if (v := name.strip().lower()) not in ("", "auto")), "")
    return "zh" if chosen.startswith("zh") else "en"


def either(en: str, zh: str) -> str:
    """For help texts, which are needed before any settings are read."""
    return Words(en, zh)[language()]


def confirm(question: str, default: bool | None = None, *, err: bool = False) -> bool:
    """Takes a yes or no in either language, and as a Chinese keyboard types it."""
    hint = {None: "y/n", True: "Y/n", False: "y/N"}[default]
    answers = {"": default} | dict.fromkeys(YES, True) | dict.fromkeys(NO, False)
    while True:
        typed = typer.prompt(f"{question} [{hint}]", "", show_default=False, err=err)
        if (answer := answers.get(normalize("NFKC", typed).strip(" 。.").lower())) is not None:
            return answer


@contextmanager
def wrong_usage() -> Iterator[None]:
    """A Problem raised within is a mistake in what was typed, and ends with exit status 2."""
    try:
        yield
    except Problem as problem:
        from bot.settings import BadSettings

        raise BadSettings(problem.words) from None


def scope_named(name: str) -> Scope:
    if name == "owner":  # the usual case is spared the import
        return cast("Scope", name)
    from memory.store import checked

    with wrong_usage():
        return checked(name)


def setting_up() -> tuple[Path, Settings]:
    from bot.settings import find_home, load_settings

    home = find_home()
    return home, load_settings(home)


def print_json(data: object) -> None:
    print(json.dumps(data, ensure_ascii=False, default=str), flush=True)


AsJson = Annotated[bool, typer.Option("--json", help=either("Print JSON.", "以 JSON 输出。"))]
