"""Where the home is, and the language saved in it. Light enough for `--help`."""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def home_path() -> Path:
    return Path(os.environ.get("GUANJIA_HOME") or "~/.guanjia").expanduser()


@cache
def saved_language(home: Path) -> str:
    """For what is said before the settings are loaded, or about a mistake in them."""
    from dotenv.parser import parse_stream

    with suppress(OSError, ValueError), (home / ".env").open(encoding="utf-8-sig") as lines:
        for line in parse_stream(lines):
            if line.value and (line.key or "").upper() == "GUANJIA_LANGUAGE":
                return line.value
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads((home / "config.json").read_bytes())["language"])
    return ""
