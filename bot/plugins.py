"""What a Python plugin is, and how the installed ones are found. Plugins import this module."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from brain.context import Context
from brain.items import Item
from brain.model import Reply, Request
from brain.tools import Result, Tool
from channels.platform import Audience, Platform
from skills.inspections.findings import Probe

log = logging.getLogger(__name__)

GROUP = "guanjia.plugins"
OUR_CHANNELS = ("telegram", "feishu", "terminal", "owner")


@dataclass(frozen=True)
class Channel:
    audience: Audience
    make: Callable[[], Platform]


@dataclass(frozen=True)
class Plugin:
    """An entry point is a function that takes the home and returns one of these.

    A `before_` hook stops what was to happen by raising Problem.
    """

    tools: Sequence[Tool[Any]] = ()
    checks: Mapping[str, Probe] = field(default_factory=dict)
    channels: Mapping[str, Channel] = field(default_factory=dict)
    before_tool: Callable[[Context, str, BaseModel], Awaitable[None]] | None = None
    after_tool: Callable[[Context, str, BaseModel, Result], Awaitable[Result | None]] | None = None
    before_model: Callable[[Request], Awaitable[None]] | None = None
    after_model: Callable[[Request, Reply], Awaitable[None]] | None = None
    before_compaction: Callable[[Context, Sequence[Item]], Awaitable[None]] | None = None
    after_compaction: Callable[[Context, Sequence[Item]], Awaitable[None]] | None = None


@dataclass
class Plugins:
    loaded: dict[str, Plugin] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    @property
    def checks(self) -> dict[str, Probe]:
        return {name: c for plugin in self.loaded.values() for name, c in plugin.checks.items()}

    def blame(self, name: str, error: BaseException) -> None:
        self.faults[name] = f"{type(error).__name__}: {error}"[:300]
        log.warning("the plugin %s failed", name, exc_info=error)


def load_plugins(home: Path) -> Plugins:
    """A plugin goes in whole, or is named and skipped."""
    plugins, taken = Plugins(), {f"channel {name}" for name in OUR_CHANNELS}
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        try:
            plugin = point.load()(home)
            names = {f"plugin {point.name}", *_names(plugin)}
            if clash := names & taken:
                raise ValueError(f"there is already a {min(clash)}")
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the others go on without it
            plugins.blame(point.name, error)
        else:
            plugins.loaded[point.name] = plugin
            taken |= names
    return plugins


def _names(plugin: object) -> list[str]:
    """Also tries what would otherwise fail later, in every turn."""
    if not isinstance(plugin, Plugin):
        raise TypeError("its entry point must return a bot.plugins.Plugin")
    for name, channel in plugin.channels.items():
        if not (name.isalnum() and isinstance(channel, Channel)):
            raise ValueError(f"{name!r} must be letters and digits, and name a Channel")
    return [
        *(f"tool {tool.spec.name}" for tool in plugin.tools),
        *(f"check {name}" for name in plugin.checks),
        *(f"channel {name}" for name in plugin.channels),
    ]
