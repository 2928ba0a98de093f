"""The store, for async code. It is opened on first use, and lives on one thread of its own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from brain.people import OWNER_SCOPE, Scope
from brain.secrets import Secrets
from memory.keeping import Tombstones
from memory.settings import MemorySettings

if TYPE_CHECKING:
    from memory.recall import Recall
    from memory.store import Store


class Keeper:
    """Touch `store` and `recall` only inside `run`."""

    def __init__(self, home: Path, secrets: Secrets, zone: tzinfo, settings: MemorySettings):
        self.home, self.secrets, self.zone, self.settings = home, secrets, zone, settings
        self._thread = ThreadPoolExecutor(1, "memory")

    async def run[T](self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    @property
    def blank(self) -> bool:
        """Nothing was ever stored, so there is no need to open anything."""
        return not ((self.home / "memory").exists() or (self.home / "recall").exists())

    def tombstones(self, scope: Scope) -> str:
        """A stamp of the scope's, and of the owner's who shares with it. It opens no store."""
        stamp = Tombstones(self.home).stamp
        return " ".join(map(str, stamp(scope) + stamp(OWNER_SCOPE)))

    @cached_property
    def store(self) -> Store:
        from memory.store import Store

        return Store(self.home, self.secrets)

    @cached_property
    def recall(self) -> Recall:
        from memory.recall import Recall

        return Recall(self.store, self.zone, self.settings)

    async def close(self) -> None:
        if "store" in vars(self):
            await self.run(self.store.close)
        self._thread.shutdown(wait=False)
