"""`guanjia repos`."""

import typer

app = typer.Typer()
