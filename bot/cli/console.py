"""`guanjia console`."""

import typer

app = typer.Typer()
