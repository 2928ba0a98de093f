"""`guanjia care`."""

import typer

app = typer.Typer()
