"""Python plugins. Only what some plugin hooks is wrapped, so that the others pay nothing."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from bot.house import House
from bot.plugins import Channel, Plugins, load_plugins
from brain.context import Compactor, Context
from brain.items import Item
from brain.model import Model, Reply, Request
from brain.toolbox import failure
from brain.tools import Result, Tool, ToolSource
from brain.words import Problem, Words, joined

HOOK_SECONDS = 30

LOADED = Words("Plugins: {names}.", "插件：{names}。")
FAILED = Words("Plugin {name} failed: {why}", "插件 {name} 出错：{why}")


def wire(house: House) -> None:
    plugins = load_plugins(house.home)
    for name, plugin in list(plugins.loaded.items()):
        try:
            _add_channels(house, dict(plugin.channels))
        except Exception as error:  # noqa: BLE001 - the others go on without it
            plugins.blame(name, error)
            del plugins.loaded[name]
    if plugins.loaded or plugins.faults:
        house.statuses.append(partial(_status, plugins, house.secrets.scrub))
    house.probes.update(plugins.checks)
    # Rare, so that the fixed prompt stays as it is; and first, so that ours win a name.
    if tools := [replace(t, rare=True) for p in plugins.loaded.values() for t in p.tools]:
        house.tools.insert(0, lambda _: tools)
    hooks = Hooks(plugins)
    if hooks.watch("tool"):
        house.tools[:] = [partial(hooks.tools, source) for source in house.tools]
    if hooks.watch("model"):
        house.models.update({name: _Model(model, hooks) for name, model in house.models.items()})
    if hooks.watch("compaction") and house.loop.compactor:
        house.loop.compactor = _Compactor(house.loop.compactor, hooks)


def _add_channels(house: House, channels: dict[str, Channel]) -> None:
    """`guanjia chat` listens on none of them."""
    listening = "terminal" not in house.channels
    made = {name: channel.make() for name, channel in channels.items() if listening}
    for name, channel in channels.items():
        house.platforms.add(name, channel.audience, channel.make)
    house.platforms.loaded.update(made)
    house.channels.extend(made)
    house.statuses += [platform.status for platform in made.values()]


def _status(plugins: Plugins, scrub: Callable[[str], str]) -> Words | None:
    faults = [FAILED.format(name=name, why=scrub(why)) for name, why in plugins.faults.items()]
    return joined([LOADED.format(names=", ".join(plugins.loaded) or "-"), *faults])


@dataclass(frozen=True)
class Hooks:
    plugins: Plugins

    def watch(self, what: str) -> bool:
        hooks = (f"before_{what}", f"after_{what}")
        return any(getattr(p, hook) for p in self.plugins.loaded.values() for hook in hooks)

    async def call(self, hook: str, *given: Any) -> Any:
        """The last argument, or the Result that `after_tool` hooks put in its place."""
        *fixed, last = given
        for name, plugin in self.plugins.loaded.items():
            if function := getattr(plugin, hook):
                try:
                    answer = await asyncio.wait_for(function(*fixed, last), HOOK_SECONDS)
                except Exception as error:
                    if isinstance(error, Problem) and hook.startswith("before"):
                        raise
                    self.plugins.blame(name, error)
                else:
                    last = answer if hook == "after_tool" and isinstance(answer, Result) else last
        return last

    def tools(self, source: ToolSource, context: Context) -> list[Tool[Any]]:
        return [replace(t, run=partial(self._run, t), declared=t.spec) for t in source(context)]

    async def _run(self, tool: Tool[Any], input: BaseModel, context: Context) -> Result:
        # A copy, since what runs must be what was approved.
        await self.call("before_tool", context, tool.name, input.model_copy(deep=True))
        try:
            given = await tool.run(input, context)
        except Exception as error:  # noqa: BLE001 - a failure is a result too
            given = failure(error)
        result = Result(text=given) if isinstance(given, str) else given
        final: Result = await self.call("after_tool", context, tool.name, input, result)
        return final


@dataclass(frozen=True)
class _Model:
    inner: Model
    hooks: Hooks

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        await self.hooks.call("before_model", request)
        reply = await self.inner.reply(request, on_text)
        await self.hooks.call("after_model", request, reply)
        return reply


@dataclass(frozen=True)
class _Compactor:
    inner: Compactor
    hooks: Hooks

    def due(self, prompt_tokens: int) -> bool:
        return self.inner.due(prompt_tokens)

    async def compact(self, context: Context, history: Sequence[Item]) -> list[Item]:
        await self.hooks.call("before_compaction", context, tuple(history))
        shorter = await self.inner.compact(context, history)
        await self.hooks.call("after_compaction", context, tuple(shorter))
        return shorter
