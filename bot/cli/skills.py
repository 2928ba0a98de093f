"""`guanjia skills`."""

import typer

app = typer.Typer()
