"""Writes the tables in docs/settings.md from the models: `python -m tests.setup.settings_page`."""

import inspect
import json
import re
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from bot.settings import Settings, shown

PAGE = Path(__file__).parents[2] / "docs" / "settings.md"
HEADING = "## Every setting\n"


def defaults():
    values = shown(Settings.model_construct())
    return {key: json.dumps(value, ensure_ascii=False) for key, value in values.items()}


def listed():
    return dict(re.findall(r"^\| `(.+?)` \| `(.*?)` \|", PAGE.read_text().split(HEADING)[1], re.M))


def note(key):
    """The field's choices, and the comment beside it."""
    *sections, name = key.split(".")
    shape = Settings
    for section in sections:
        shape = shape.model_fields[section].annotation
    owner = next(base for base in shape.__mro__ if name in inspect.get_annotations(base))
    comment = re.search(rf"^    {name}:.*  # (.*)", inspect.getsource(owner), re.M)
    choices = [f"`{choice}`" for choice in _choices(shape.model_fields[name].annotation)]
    return "; ".join(filter(None, [", ".join(choices), comment and comment[1]]))


def _choices(annotation):
    inner = get_args(annotation)
    return inner if get_origin(annotation) is Literal else sum(map(_choices, inner), ())


def tables():
    for section, keys in groupby(values := defaults(), lambda k: "." in k and k.split(".")[0]):
        yield f"\n### {section or 'Top level'}\n\n| Setting | Default | Note |\n|---|---|---|\n"
        yield from (f"| `{key}` | `{values[key]}` | {note(key)} |\n" for key in keys)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().split(HEADING)[0] + HEADING + "".join(tables()))
