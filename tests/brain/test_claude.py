from brain.claude.client import models
from brain.claude.settings import ModelSettings
from brain.items import Replied, Returned, Said
from brain.model import Caller, Request
from brain.storage import Blobs
from tests.standins.claude import Claude, call, cut, results, say


async def test_l2_a_tool_turn_is_replayed_with_its_thinking(tmp_path):
    async with Claude() as claude:
        wired = models(ModelSettings(retry_seconds=0), claude.key, claude.url, Blobs(tmp_path))
        claude.script(cut(), call("shell", command="ls"), say("Done."))
        history = [Said(text="hi")]
        reply = await wired["everyday"].reply(Request(Caller("owner"), "Be kind.", history))
        history += [step := Replied(blocks=reply.blocks), Returned(call=step.calls[0].id, text="a")]
        reply = await wired["everyday"].reply(Request(Caller("owner"), "Be kind.", history))
        await wired.close()
    assert (reply.text, results(claude.requests[-1]), claude.rejected) == ("Done.", ["a"], [])
