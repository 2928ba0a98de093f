"""All that touches the client SDK, which takes a second to import and so is imported late."""

import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from json import dumps
from pathlib import Path
from typing import TextIO

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError

from brain.values import Json
from skills.mcp.catalogue import MAX_TOOLS, Listed, listed
from skills.mcp.config import Server


@dataclass
class Answer:
    is_error: bool
    texts: list[str] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Session:
    client: Client

    async def tools(self) -> tuple[Listed, ...]:
        found: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_TOOLS):
            page = await self.client.list_tools(cursor=cursor)
            found += page.tools
            if len(found) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tuple(filter(None, map(_listed, found)))
        raise ValueError(f"it lists more than {MAX_TOOLS:,} tools")

    async def call(self, tool: str, arguments: Json, seconds: float) -> Answer:
        """Raises TimeoutError or ConnectionError where the outcome is unknown."""
        try:
            result = await self.client.call_tool(tool, arguments, read_timeout_seconds=seconds)
        except RequestTimeoutError:
            raise TimeoutError(f"no answer within {seconds:g} s") from None
        except ConnectionClosedError:
            raise ConnectionError("the connection was lost") from None
        except MCPError as error:
            return Answer(True, [str(error)])
        answer = Answer(result.is_error)
        for block in result.content:
            match block:
                case types.TextContent():
                    answer.texts.append(block.text)
                case types.ImageContent():
                    answer.images.append(base64.b64decode(block.data))
                case types.ResourceLink():
                    answer.texts.append(f"{block.name}: {block.uri}")
                case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                    answer.texts.append(f"{resource.uri}\n{resource.text}")
                case _:
                    answer.texts.append(f"({block.type} content, which cannot be shown)")
        if not answer.texts and result.structured_content is not None:
            answer.texts.append(dumps(result.structured_content, ensure_ascii=False))
        return answer


@asynccontextmanager
async def connect(
    server: Server, env: Mapping[str, str], headers: Mapping[str, str], cwd: Path, errors: TextIO
) -> AsyncIterator[Session]:
    """Must be entered and left by one task."""
    async with AsyncExitStack() as stack:
        if server.command:
            program = StdioServerParameters(
                command=server.command, args=list(server.args), env=dict(env), cwd=cwd
            )
            transport = stdio_client(program, errors)
        elif server.type == "sse" or (not server.type and server.url.split("?")[0][-4:] == "/sse"):
            transport = sse_client(server.url, dict(headers))
        else:
            # Calls keep their own time.
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=15))
            await stack.enter_async_context(http)
            transport = streamable_http_client(server.url, http_client=http)
        # A result that breaks its own schema is still what the call gave.
        client = Client(transport, cache=None, validate_tool_results=False)
        yield Session(await stack.enter_async_context(client))


def _listed(tool: types.Tool) -> Listed | None:
    hint = bool(tool.annotations and tool.annotations.read_only_hint)
    return listed(tool.name, tool.description or tool.title or "", tool.input_schema, hint)
