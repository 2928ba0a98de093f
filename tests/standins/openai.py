"""A Chat Completions API on loopback. It takes the steps of `tests.standins.claude`.

async with OpenAI() as model:
    model.script(call("write", file_path="a.txt", content="a"), say("Done."))
"""

import asyncio
import inspect
import itertools
import json
from collections import deque

from aiohttp import web

from tests.standins.base import Server
from tests.standins.claude import say

KEY = "sk-stand-in-chat-0123456789"
CHUNK = 24  # characters in a delta
FINISH = {"tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def results(body):
    """The texts of all tool results, oldest first."""
    return [str(message["content"]) for message in body["messages"] if message["role"] == "tool"]


def tool_names(body):
    return {tool["function"]["name"] for tool in body.get("tools") or ()}


class OpenAI(Server):
    def __init__(self):
        super().__init__()
        self.key = KEY
        self.brain = lambda body: say("Hello.")  # once the script has run out; may be async
        self.aside = lambda body: tool_names(body) == {"session_title"}  # answered off the script
        self.usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self.requests = []  # bodies, without those aside
        self.rejected = []  # why; scripted failures are not among them
        self._script = deque()
        self._ids = itertools.count(1)
        self.app.router.add_post("/v1/chat/completions", self._completions)

    def script(self, *steps):
        self._script.extend(steps)

    def env(self):
        return {}

    async def _completions(self, request):
        body = await request.json()
        if request.headers.get("Authorization") != f"Bearer {self.key}":
            return self._refuse(401, "Incorrect API key provided.")
        if why := _unpaired(body["messages"]):
            return self._refuse(400, why)
        if self.aside(body):
            step = say("A title")
        else:
            self.requests.append(body)
            step = self._script.popleft() if self._script else self.brain(body)
            step = await step if inspect.isawaitable(step) else step
        await asyncio.sleep(step.delay)
        if step.status != 200:
            return web.json_response(
                {"error": step.error}, status=step.status, headers=step.headers
            )
        text = "".join(block["text"] for block in step.blocks if block["type"] == "text")
        calls = [
            {
                "id": f"call_{next(self._ids)}",
                "type": "function",
                "function": {"name": block["name"], "arguments": json.dumps(block["input"])},
            }
            for block in step.blocks
            if block["type"] == "tool_use"
        ]
        head = {"id": f"chatcmpl-{next(self._ids)}", "created": 1, "model": body["model"]}
        end = {"index": 0, "finish_reason": FINISH.get(step.stop, "stop")}
        if not body.get("stream"):
            message = {"role": "assistant", "content": text or None, "tool_calls": calls or None}
            whole = {"choices": [end | {"message": message}], "usage": self.usage}
            return web.json_response(head | {"object": "chat.completion"} | whole)

        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)

        async def send(choice, **more):
            chunk = head | {"object": "chat.completion.chunk", "choices": [choice]} | more
            await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

        deltas = [{"content": text[at : at + CHUNK]} for at in range(0, len(text), CHUNK)]
        deltas += [{"tool_calls": [call | {"index": n}]} for n, call in enumerate(calls)]
        for delta in deltas:
            await send({"index": 0, "delta": {"role": "assistant"} | delta})
            await asyncio.sleep(step.chunk_delay)
        await send(end | {"delta": {}}, usage=self.usage)
        await response.write(b"data: [DONE]\n\n")
        return response

    def _refuse(self, status, why):
        self.rejected.append(why)
        error = {"message": why, "type": "invalid_request_error"}
        return web.json_response({"error": error}, status=status)


def _unpaired(messages):
    """Each call must be followed by its result, and each result must follow its call."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "A message with role 'tool' must answer a preceding tool call."
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    return waiting and f"These tool calls have no response: {sorted(waiting)}"
