"""One harness process and its session, over the Agent Client Protocol."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from subprocess import PIPE
from typing import TYPE_CHECKING, Any

from brain import processes
from brain.model import Usage
from brain.storage import write_atomically
from brain.values import Json
from brain.words import Problem, Words
from skills.delegate.actions import Action, action_of
from skills.delegate.harnesses import Harness, Setup

if TYPE_CHECKING:
    from acp.connection import Connection

START_SECONDS = 90
CLOSE_SECONDS = 2
MAX_LINE_BYTES = 50_000_000
MAX_TEXT_CHARS = 12_000
AUTH_REQUIRED = -32000
TICKS_PER_USD = 10**10

NO_LOGIN = Words(
    "{name} is not signed in. Run `{login}`, or set delegate.{name}.api_key; for another "
    "provider, also delegate.{name}.base_url and delegate.{name}.model.",
    "{name} 尚未登录。请运行 `{login}`，或设置 delegate.{name}.api_key；如使用其他服务商，"
    "还需设置 delegate.{name}.base_url 和 delegate.{name}.model。",
)
FAILED = Words("{name} reported an error: {why}", "{name} 报错：{why}")
EXITED = Words("{name} exited with status {code}. {log}", "{name} 已退出，状态码 {code}。{log}")
SILENT = Words(
    "{name} neither acted nor finished in {seconds:g} s.",
    "{name} 在 {seconds:g} 秒内没有任何进展。",
)


class Refused(Problem):
    """The harness answered a request with an error."""


@dataclass(frozen=True)
class Ask:
    id: str
    action: Action
    options: dict[str, str]  # ids by kind
    answer: asyncio.Future[Json]


@dataclass(frozen=True)
class Ended:
    reason: str
    text: str


class Session:
    def __init__(self, harness: Harness, setup: Setup) -> None:
        self.harness, self.setup = harness, setup
        self.id = ""
        self.usage = Usage(model=harness.name)
        self.running: dict[str, Action] = {}  # allowed, and not yet seen to end
        self.unasked = 0  # actions that it completed without asking
        self._asked: set[str] = set()
        self._calls: dict[str, Json] = {}
        self._text = ""
        self._asks: asyncio.Queue[Ask | None] = asyncio.Queue()  # None: the prompt is over
        self._prompt: asyncio.Task[Json] | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._connection: Connection | None = None
        self._log = setup.job.state / "stderr.log"

    async def open(self) -> bool:
        """Returns whether the job's earlier session goes on."""
        harness, setup, job = self.harness, self.setup, self.setup.job
        await asyncio.to_thread(processes.end, setup.mark)  # whatever a crash left running
        acp = await asyncio.to_thread(import_module, "acp.connection")
        env = await asyncio.to_thread(harness.environment, setup)
        with self._log.open("wb") as log:
            self._process = await asyncio.create_subprocess_exec(
                harness.find(setup.settings),
                *harness.arguments,
                cwd=job.tree,
                env=env,
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                limit=MAX_LINE_BYTES,
                start_new_session=True,
            )
        self._connection = acp.Connection(self._hear, self._process.stdin, self._process.stdout)
        noted, where = job.state / "session", {"cwd": str(job.tree), "mcpServers": []}
        hello = {"protocolVersion": 1, "clientCapabilities": {}}
        able = (await self._soon("initialize", hello)).get("agentCapabilities", {})
        if noted.exists():
            verb = "resume" if "resume" in able.get("sessionCapabilities", ()) else "load"
            with suppress(Refused):
                await self._soon(f"session/{verb}", where | {"sessionId": noted.read_text()})
                self.id = noted.read_text()
                return True
        self.id = (await self._soon("session/new", where | {"_meta": harness.meta}))["sessionId"]
        write_atomically(noted, self.id)
        return False

    def prompt(self, text: str) -> None:
        # The first line is fixed: a prompt that starts with "/always-approve on" ends all asking.
        content = [{"type": "text", "text": f"Task:\n{text}"}]
        request = self._request("session/prompt", {"sessionId": self.id, "prompt": content})
        self._text, self._prompt = "", asyncio.create_task(request)
        self._prompt.add_done_callback(lambda _: self._asks.put_nowait(None))

    async def next(self, seconds: float) -> Ask | Ended:
        assert self._prompt
        while ask := await self._within(seconds, self._asks.get()):
            if not self._prompt.done():
                return ask
            self.answer(ask, "The turn is over.")
        result = self._prompt.result()
        self.usage = _added(self.usage, result)
        return Ended(result.get("stopReason", ""), self._text.strip())

    def answer(self, ask: Ask, refusal: str = "") -> None:
        """Never with `allow_always`, which the harness might keep."""
        option = ask.options.get("reject_once" if refusal else "allow_once")
        outcome = (
            {"outcome": "selected", "optionId": option} if option else {"outcome": "cancelled"}
        )
        if not refusal:
            self.running[ask.id] = ask.action
        if not ask.answer.done():
            more = {"_meta": {"followup_message": refusal}} if refusal else {}
            ask.answer.set_result({"outcome": outcome, **more})

    async def close(self) -> None:
        """In this order: ending grok's process alone would leave its commands running."""
        prompt, self._prompt = self._prompt, None
        if connection := self._connection:
            with suppress(Problem, OSError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    if self.id:
                        await connection.send_notification("session/cancel", {"sessionId": self.id})
                        await self._request("session/close", {"sessionId": self.id})
        if self._process:
            await asyncio.to_thread(processes.end, self.setup.mark, self._process.pid)
        if connection:
            with suppress(OSError):
                await connection.close()
        if prompt:
            await asyncio.gather(prompt, return_exceptions=True)

    async def _soon(self, method: str, params: Json) -> Json:
        return await self._within(START_SECONDS, self._request(method, params))

    async def _within[T](self, seconds: float, wait: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await wait
        except TimeoutError:
            raise Problem(SILENT.format(name=self.harness.name, seconds=seconds)) from None

    async def _request(self, method: str, params: Json) -> Json:
        from acp import RequestError

        assert self._connection and self._process
        name = self.harness.name
        try:
            return await self._connection.send_request(method, params) or {}
        except RequestError as error:
            if error.code == AUTH_REQUIRED:
                raise Problem(NO_LOGIN.format(name=name, login=self.harness.login)) from None
            raise Refused(
                FAILED.format(name=name, why=f"{error} {error.data or ''}"[:600])
            ) from None
        except ConnectionError:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), 1)
            log = self._log.read_text(errors="replace")[-600:].strip()
            raise Problem(
                EXITED.format(name=name, code=self._process.returncode, log=log)
            ) from None

    async def _hear(self, method: str, params: Any, notification: bool) -> Json | None:
        from acp import RequestError

        if method == "session/request_permission":
            call = self._merged(params["toolCall"])
            self._asked.add(call["toolCallId"])
            options = {option["kind"]: option["optionId"] for option in params["options"]}
            answer = asyncio.get_running_loop().create_future()
            action = action_of(call, self.setup.job.tree)
            self._asks.put_nowait(Ask(call["toolCallId"], action, options, answer))
            return dict(await answer)
        if not notification:  # such as OpenCode's fs/write_text_file: it does its own writing
            raise RequestError.method_not_found(method)
        if method == "session/update" and self._prompt:  # before that, history is being replayed
            self._update(params["update"])
        return None

    def _update(self, update: Json) -> None:
        match update.get("sessionUpdate"):
            case "agent_message_chunk":
                self._text = (self._text + update["content"].get("text", ""))[-MAX_TEXT_CHARS:]
            case "tool_call" | "tool_call_update":
                id, status = self._merged(update)["toolCallId"], update.get("status")
                if update["sessionUpdate"] == "tool_call":
                    self._text = ""  # the summary is what it says after its last action
                if status in ("completed", "failed"):
                    self.unasked += status == "completed" and id not in self._asked
                    self.running.pop(id, None)
                    del self._calls[id]

    def _merged(self, call: Json) -> Json:
        """A later message about a call carries only what has changed."""
        known = self._calls.setdefault(call["toolCallId"], {})
        known |= {key: value for key, value in call.items() if value}
        return known


def _added(usage: Usage, result: Json) -> Usage:
    """Only grok says what a prompt cost. Its input includes what was read from the cache."""
    own = (result.get("_meta") or {}).get("usage")
    used = own or result.get("usage") or {}
    cached, ticks = used.get("cachedReadTokens") or 0, used.get("costUsdTicks")
    return Usage(
        model=usage.model,
        input=usage.input + used.get("inputTokens", 0) - (cached if own else 0),
        cache_read=usage.cache_read + cached,
        output=usage.output + used.get("outputTokens", 0),
        usd=usage.usd if ticks is None else (usage.usd or 0) + ticks / TICKS_PER_USD,
    )
