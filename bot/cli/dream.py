"""`guanjia dream`."""

import typer

app = typer.Typer()
