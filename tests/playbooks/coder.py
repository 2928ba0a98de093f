"""An ACP agent that mends the sample shop: it settles conflicts, or else fixes the rounding."""

import json
import re
import sys
from pathlib import Path


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def work(task):
    with Path(sys.argv[1]).open("a") as tasks:
        print(json.dumps(task), file=tasks)
    price = Path("shop/price.py")
    both = r"<{7} .*?\n(.*?)={7}\n(.*?)>{7} .*?\n"
    if not re.search(both, text := price.read_text(), re.S):
        price.write_text(text.replace("int(", "round("))
    elif "STUBBORN" not in text:
        price.write_text(re.sub(both, r"\1\2", text, flags=re.S))
    said = {"sessionUpdate": "agent_message_chunk", "content": {"text": "Mended the price."}}
    send(method="session/update", params={"update": said})
    return {"stopReason": "end_turn"}


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "session/prompt":
        send(id=request["id"], result=work(request["params"]["prompt"][0]["text"]))
    elif "id" in request:
        send(id=request["id"], result={"sessionId": "one"})
