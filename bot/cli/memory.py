"""`guanjia memory`."""

import typer

app = typer.Typer()
