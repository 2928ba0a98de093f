import asyncio
import json
import socket
from dataclasses import replace

import pytest
from pydantic import ValidationError

from approvals.credentials import Credential, Vault
from approvals.sandbox import Sandbox
from brain.secrets import Secrets
from brain.storage import Blobs
from skills.files.tools import file_tools
from skills.shell.settings import ShellSettings
from skills.shell.tool import Shell, shell_tool
from tests.support import context_in


def tool_in(home, folders=(), **settings):
    vault = Vault(home, Secrets())
    return shell_tool(Sandbox(home), ShellSettings(**settings), lambda scope: folders, vault)


@pytest.fixture
async def home(tmp_path):
    if fault := await Sandbox(tmp_path / "home").fault():
        pytest.skip(f"no sandbox on this system: {fault}")
    return tmp_path / "home"


async def test_the_touch_names_the_access_and_only_a_sandboxed_read_reads(home):
    tool, found = tool_in(home), []
    for input in {"access": "read"}, {}, {"access": "network"}, {"access": "host"}:
        [touch] = await tool.touches(Shell(command="ls", **input), context_in(home))
        found.append((touch.permission, touch.target, touch.reads))
    assert found == [
        ("shell.read", "ls", True),
        *((f"shell.{access}", "ls", False) for access in ("write", "network", "host")),
    ]


async def test_without_a_sandbox_every_command_declares_host(tmp_path):
    (tmp_path / "scratch").write_text("in the way")
    tool, call = tool_in(tmp_path), Shell(command="echo hi", access="read")
    [touch] = await tool.touches(call, context_in(tmp_path))
    assert (touch.permission, touch.reads) == ("shell.host", False)
    assert (await tool.run(call, context_in(tmp_path))).text == "hi\n"


async def test_a_blocked_command_is_told_which_access_to_ask_for(home, tmp_path):
    tool, context = tool_in(home), context_in(home)
    (tmp_path / "log").write_text("outside")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        python = f"python3 -c \"import socket; socket.create_connection(('127.0.0.1', {port}))\""
        for command, access, wider in [
            ("touch a", "read", "write"),
            (f": > /dev/tcp/127.0.0.1/{port}", "write", "network"),
            (python, "read", "network"),
            (f"cat {tmp_path}/log", "network", "host"),
        ]:
            blocked = await tool.run(Shell(command=command, access=access), context)
            assert blocked.is_error and blocked.source and f'"{wider}"' in blocked.note
            assert not (await tool.run(Shell(command=command, access=wider), context)).is_error
    assert (await tool.run(Shell(command="echo no; exit 1"), context)).note == "Exit status 1."


async def test_folders_and_named_credentials_reach_a_command(home, tmp_path):
    (granted := tmp_path / "granted").mkdir()
    (granted / "a").write_text("granted ")
    vault = Vault(home, Secrets())
    vault.add(Credential(name="gh", value="token-value", env="GH_TOKEN"))
    vault.add(Credential(name="kube", kind="file", value="file-value ", env="KUBECONFIG"))
    tool, context = tool_in(home, [granted]), context_in(home)
    call = Shell(command=f"cat {granted}/a $KUBECONFIG; echo $GH_TOKEN", credentials=["gh", "kube"])
    targets = [touch.target for touch in await tool.touches(call, context)]
    assert targets[1:] == [f"gh {call.command}", f"kube {call.command}"]
    assert (await tool.run(call, context)).text == "granted file-value token-value\n"
    assert (await tool.run(Shell(command="echo $GH_TOKEN"), context)).text == "\n"


async def test_a7_the_environment_grows_with_the_access_and_never_holds_keys(home, monkeypatch):
    for name in "ANTHROPIC_API_KEY", "https_proxy", "JAVA_HOME":
        monkeypatch.setenv(name, f"<{name}>")
    tool, line = tool_in(home, environment=["JAVA_HOME"]), "env | grep -o '<.*>' | sort -f"
    seen = {
        access: (await tool.run(Shell(command=line, access=access), context_in(home))).text
        for access in ("write", "network", "host")
    }
    assert seen == {
        "write": "(no output)",
        "network": "<https_proxy>\n",
        "host": "<https_proxy>\n<JAVA_HOME>\n",
    }


async def test_a_timeout_is_capped_and_reported(tmp_path):
    call = Shell(command="sleep 60", access="host", timeout=999)
    result = await tool_in(tmp_path, max_timeout=1).run(call, context_in(tmp_path))
    assert result.is_error and "after 1 s" in result.note


@pytest.mark.parametrize("access", ["write", "host"])
async def test_abandon_ends_the_command_of_that_call_alone(home, access):
    tool, context = tool_in(home), context_in(home)
    tasks = [
        asyncio.create_task(
            tool.run(Shell(command=f"touch {n}; sleep 60", access=access), replace(context, call=n))
        )
        for n in "ab"
    ]
    while len(list(context.workspace.iterdir())) < 2:
        await asyncio.sleep(0.01)
    await asyncio.to_thread(tool_in(home).abandon, replace(context, call="a"))
    assert (await tasks[0]).is_error and not tasks[1].done()
    tasks[1].cancel()
    await asyncio.wait(tasks)
    assert not list((home / "scratch").iterdir())


@pytest.mark.parametrize("command", ["", "a\0b", "好" * 40_000, "a" + " " * 200_000], ids=len)
def test_a_line_that_cannot_run_is_refused_before_anyone_is_asked(command):
    with pytest.raises(ValidationError):
        Shell(command=command)


def test_the_descriptions_stay_cheap(tmp_path):
    tools = [tool_in(tmp_path), *file_tools(tmp_path, Blobs(tmp_path), Secrets())]
    specs = json.dumps([tool.spec.model_dump() for tool in tools], separators=(",", ":"))
    assert len(specs.encode()) / 4 < 650
