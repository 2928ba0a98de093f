"""`guanjia playbooks`."""

import typer

app = typer.Typer()
