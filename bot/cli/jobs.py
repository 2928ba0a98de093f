"""`guanjia jobs`."""

import typer

app = typer.Typer()
