"""`guanjia mcp`: an MCP server on standard input and output, for an editor to start."""

import typer

from bot.cli.common import either, setting_up

app = typer.Typer()


@app.command(
    help=either("Serve an editor over MCP (stdio).", "通过 MCP（stdio）为编辑器提供服务。")
)
def mcp() -> None:
    import asyncio

    from bot.mcp_server import serve

    asyncio.run(serve(*setting_up()))
