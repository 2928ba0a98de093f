"""What skills, MCP catalogues and plugin discovery cost: `python -m tests.bench.extensions`."""

import asyncio
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from approvals.credentials import Vault
from bot.plugins import load_plugins
from brain.secrets import Secrets
from brain.storage import Blobs
from brain.values import settled
from skills.library.shelf import Shelf
from skills.library.tools import Librarian
from skills.mcp.servers import Servers
from skills.mcp.settings import McpSettings
from tests.standins import mcp_server
from tests.support import context_in


async def cpu_ms(work, times=1):
    start = time.process_time()
    for _ in range(times):
        await settled(work())
    return round((time.process_time() - start) * 1000 / times, 2)


async def skills(home, count):
    for n in range(count):
        (folder := home / "skills" / f"skill-{n}").mkdir(parents=True)
        description = f"Handles task {n}. " + "Use it when such a task comes up. " * 6
        (folder / "SKILL.md").write_text(
            f"---\ndescription: {description}\n---\n" + "Step.\n" * 300
        )
    librarian, context = Librarian(Shelf(home)), context_in(home)
    first = await cpu_ms(lambda: librarian.brief(context))
    later = await cpu_ms(lambda: librarian.brief(context), 30)
    size = len((await librarian.brief(context))["skills"].encode())
    print(f"{count} skills: first turn {first} ms, later {later} ms, brief {size} bytes")


async def mcp(home):
    (home / "mcp" / "box").mkdir(parents=True)
    (home / "mcp" / "box" / "more").write_text(" ".join(f"tool{n}" for n in range(193)))
    box = {"command": sys.executable, "args": [mcp_server.__file__]}
    (home / "mcp.json").write_text(json.dumps({"mcpServers": {"box": box}}))
    secrets, context = Secrets(), context_in(home)
    servers = Servers(home, Vault(home, secrets), secrets, Blobs(home), McpSettings(), "bench")
    await servers.links()[0].refresh()
    count = len(list(servers.tools(context)))
    print(
        f"{count} MCP tools: {await cpu_ms(lambda: list(servers.tools(context)), 100)} ms to offer"
    )
    await servers.close()


async def main():
    with TemporaryDirectory() as folder:
        print(f"finding plugins: {await cpu_ms(lambda: load_plugins(Path(folder)))} ms")
        for count in 0, 50, 500, 5000:
            await skills(Path(folder, str(count)), count)
        await mcp(Path(folder))


if __name__ == "__main__":
    asyncio.run(main())
