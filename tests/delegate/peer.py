"""A small ACP agent that misbehaves on demand. Its argument says how."""

import json
import sys
import time
from pathlib import Path

how, prompts = sys.argv[1], []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})


def ask(method, **params):
    send(id="asked", method=method, params=params)
    return json.loads(input())


def work():
    if how == "exit":
        sys.exit("out of memory")
    if how == "hang":
        time.sleep(300)
    if len(prompts) == 1:
        assert "error" in ask("fs/write_text_file", path="other.txt", content="text")
        Path("app.txt").write_text("fixed\n")
        update("tool_call", toolCallId="1", status="completed")
        options = [
            {"kind": k, "optionId": k[::-1]} for k in ("allow_always", "allow_once", "reject_once")
        ]
        call = {"toolCallId": "2", "kind": "fetch", "title": "Fetch", "rawInput": {"url": "u"}}
        answer = ask("session/request_permission", toolCall=call, options=options)
        assert answer["result"]["outcome"]["optionId"] == "reject_once"[::-1]
    else:
        update("agent_message_chunk", content={"type": "text", "text": prompts[-1]})
    spent = {"usage": {"inputTokens": 10, "costUsdTicks": 10**10}}
    return {"stopReason": "max_tokens" if how == "cut" else "end_turn", "_meta": spent}


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "session/prompt":
        prompts.append(request["params"]["prompt"][0]["text"])
        send(id=request["id"], result=work())
    elif "id" in request:
        send(id=request["id"], result={"sessionId": "one"})
