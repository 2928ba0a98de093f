"""`guanjia policy`."""

import typer

app = typer.Typer()
