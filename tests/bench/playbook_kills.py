"""Runs each playbook in `guanjia run`, with SIGKILL after every step.

python -m tests.bench.playbook_kills
"""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import Bot
from tests.playbooks.crashes import by_kill, crashing
from tests.playbooks.scenes import SCENES
from tests.playbooks.shop import shop_in


async def main():
    for scene in SCENES:
        with TemporaryDirectory() as folder:
            async with shop_in(Path(folder), Bot) as shop, crashing(shop, by_kill) as crashed:
                shop.patience = 600
                await scene(shop)
        print(
            f"{scene.__name__}: killed after {', '.join(crashed)}; wrote {shop.writes}", flush=True
        )


if __name__ == "__main__":
    asyncio.run(main())
