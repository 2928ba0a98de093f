"""`guanjia setup`."""

import typer

app = typer.Typer()
