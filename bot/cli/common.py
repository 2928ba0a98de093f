"""What every command shares. Command modules import the rest late, so that --help is quick."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from brain.words import Language, Words

if TYPE_CHECKING:
    from bot.settings import Settings

FAILED, USAGE, BLOCKED = 1, 2, 3


def language(settings: "Settings | None" = None) -> Language:
    if settings and settings.language != "auto":
        return settings.language
    names = ("GUANJIA_LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")
    chosen = next((v for name in names if (v := os.environ.get(name, "auto")) != "auto" and v), "")
    return "zh" if chosen.lower().startswith("zh") else "en"


def either(en: str, zh: str) -> str:
    """For help texts, which are needed before any settings are read."""
    return Words(en, zh)[language()]


def setting_up() -> tuple[Path, "Settings"]:
    from bot.settings import find_home, load_settings

    home = find_home()
    return home, load_settings(home)


def print_json(data: object) -> None:
    print(json.dumps(data, ensure_ascii=False, default=str), flush=True)


AsJson = Annotated[bool, typer.Option("--json", help=either("Print JSON.", "以 JSON 输出。"))]
