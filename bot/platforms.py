"""The platforms that the settings name. Each loads its SDK only when it is first used."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from bot.settings import Settings
from channels.platform import Audience, Platform


class Platforms(Mapping[str, Platform]):
    def __init__(self, home: Path, settings: Settings) -> None:
        self.audiences: dict[str, Audience] = {}
        self.loaded: dict[str, Platform] = {}
        self._makers: dict[str, Callable[[], Platform]] = {}
        if settings.telegram.token:
            self.add("telegram", settings.telegram, lambda: _telegram(settings))
        if settings.feishu.app_id:
            self.add("feishu", settings.feishu, lambda: _feishu(home, settings))

    def add(self, name: str, audience: Audience, make: Callable[[], Platform]) -> None:
        self.audiences[name], self._makers[name] = audience, make

    def __getitem__(self, name: str) -> Platform:
        if name not in self.loaded:
            self.loaded[name] = self._makers[name]()
        return self.loaded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


def _telegram(settings: Settings) -> Platform:
    from channels.telegram.platform import Telegram

    return Telegram(settings.telegram)


def _feishu(home: Path, settings: Settings) -> Platform:
    from channels.feishu.platform import Feishu

    return Feishu(settings.feishu, home / "feishu")
