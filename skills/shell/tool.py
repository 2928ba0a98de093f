"""Runs a command line at the access that the model asks for, and says how to ask for more."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import BaseModel, field_validator

from approvals.credentials import Vault
from approvals.sandbox import Access, Command, Sandbox
from brain.context import Context
from brain.gate import Touch
from brain.people import Scope
from brain.processes import Finished, environment, mark_of
from brain.tools import Result, Tool
from skills.shell.settings import ShellSettings

MAX_COMMAND_BYTES = 100_000  # Linux takes 128 KiB in one argument

_REFUSED = re.compile(
    r"permission denied|not permitted|EACCES|EPERM|read-?only|mount -t proc", re.I
)
_OFFLINE = re.compile(
    r"resolve host|name resolution|name or service not known|getaddrinfo|EAI_AGAIN|dial (tcp|udp)"
    r"|(couldn't|could not|failed to) (connect|establish)|socket: |urlopen error|unable to resolve",
    re.I,
)
_WIDER = {
    "read": '"write" to change the workspace, "network" to go online too, or "host" for',
    "write": '"network" to go online, or "host" for',
    "network": '"host" for',
}


class Shell(BaseModel):
    """Run bash in the workspace, with no stdin. Use the least access that works. read: runs at
    once; sees the workspace and system programs, writes only $TMPDIR. write: also changes the
    workspace. network: also goes online. host: no sandbox; for other files, processes, services
    and anything left running. timeout is in seconds."""

    command: str
    access: Access = "write"
    timeout: int = 0
    credentials: list[str] = []

    @field_validator("command")
    @classmethod
    def _runnable(cls, command: str) -> str:
        if "\0" in command or not command.strip() or len(command.encode()) > MAX_COMMAND_BYTES:
            raise ValueError("give 1 to 100,000 bytes with no NUL; put a long script in a file")
        return command


def shell_tool(
    sandbox: Sandbox,
    settings: ShellSettings,
    folders: Callable[[Scope], Sequence[Path]],
    vault: Vault,
) -> Tool[Shell]:
    async def access_of(call: Shell) -> Access:
        return "host" if call.access == "host" or await sandbox.fault() else call.access

    async def touches(call: Shell, context: Context) -> list[Touch]:
        access = await access_of(call)
        line = Touch(
            permission=f"shell.{access}", target=call.command, syntax="bash", reads=access == "read"
        )
        names = dict.fromkeys(call.credentials)
        return [line, *(vault.touch(name, context, command=call.command) for name in names)]

    async def run(call: Shell, context: Context) -> Result:
        access = await access_of(call)
        seconds = min(call.timeout, settings.max_timeout) if call.timeout > 0 else settings.timeout
        inherited = environment(settings.environment if access == "host" else ())
        with vault.lend(call.credentials, context.scope) as loan:
            command = Command(
                call.command,
                access,
                context.workspace,
                seconds,
                readable=folders(context.scope),
                lent=loan.files,
                env={**inherited, **loan.env},
                mark=mark_of(context),
            )
            ran = await sandbox.run(command)
        return Result(
            text=ran.output or "(no output)",
            is_error=ran.timed_out or ran.code != 0,
            source="shell" if ran.output else "",
            note=_note(ran, command, settings.max_timeout),
        )

    return Tool("shell", Shell, touches, run, abandon=lambda c: sandbox.abandon(mark_of(c)))


def _note(ran: Finished, command: Command, max_seconds: int) -> str:
    if ran.timed_out:
        return (
            f"Stopped after {command.timeout_seconds} s, with all that it started. "
            f"timeout may be up to {max_seconds}."
        )
    status = f"Exit status {ran.code}. " if ran.code else ""
    if command.access == "host":
        return status.strip()
    ends = ran.output[:4000] + ran.output[-4000:]
    if command.access != "network" and _OFFLINE.search(ends):
        return f'{status}This access has no network. If it is needed, ask for access "network".'
    if re.search(r"(?<![\w.])/tmp/", command.line) and _REFUSED.search(ends):
        status += "For temporary files use $TMPDIR, not /tmp. "
    # A refusal may be worded otherwise or hidden. Status 1 is mostly a plain no, as from grep.
    if _REFUSED.search(ends) or ran.code > 1:
        return (
            f"{status}If the sandbox blocked this, run it again with access "
            f"{_WIDER[command.access]} files, programs, processes and local sockets outside it."
        )
    return status.strip()
