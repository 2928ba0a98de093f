"""Other ways in: an OpenAI-compatible provider, a fallback, and voice."""

import pytest
from aiohttp import web

from brain.llm.openai import ChatDraft
from tests.harness import InProcess, running
from tests.standins.base import Server
from tests.standins.claude import KEY, call, calls, say, status, text_of
from tests.standins.feishu import Feishu
from tests.standins.openai import OpenAI, results
from tests.standins.telegram import Telegram


def at(server, **more):
    return {"api": "openai", "base_url": f"{server.url}/v1", "api_key": server.key} | more


async def test_an_openai_compatible_provider_runs_the_same_loop(tmp_path):
    async with (
        OpenAI() as other,
        running(tmp_path, Telegram, kind=InProcess, model=at(other, everyday="m")) as started,
    ):
        bot, claude, chat = started
        step = calls(call("write_file", path="a", content="你好"), call("shell", command="cat a"))
        other.script(status(500), step, say("finished"), status(401))
        chat.say(chat.OWNER, "please do it")
        await chat.press(chat.OWNER, await chat.card(dm := chat.dm(chat.OWNER)), 0)
        await chat.showing(dm, "finished")
        assert "你好" in results(other.requests[-1])[1]
        chat.say(chat.OWNER, "and once again")
        await chat.showing(dm, "model.api_key")
        assert not other.rejected and not claude.requests
        assert other.key not in bot.stored()


def test_calls_that_come_in_pieces_and_reasoning_are_put_together():
    draft = ChatDraft()
    first = {"index": 0, "id": "c", "function": {"name": "shell", "arguments": '{"comm'}}
    rest = {"index": 0, "function": {"arguments": 'and": "ls"}'}}
    for delta in {"reasoning_content": "hm"}, {"tool_calls": [first]}, {"tool_calls": [rest]}:
        assert not draft.add({"choices": [{"delta": delta}]})
    usage = {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}
    draft.add({"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage})
    assert draft.blocks() == [
        {"type": "thinking", "signature": "", "thinking": "hm"},
        {"type": "tool_use", "id": "c", "name": "shell", "input": {"command": "ls"}},
    ]
    assert (draft.counts["input_tokens"], draft.counts["cache_read_input_tokens"]) == (5, 4)


async def test_the_fallback_answers_only_while_the_first_provider_fails(tmp_path):
    async with OpenAI() as other:
        model = {"attempts": 1, "fallback": at(other, everyday="spare")}
        async with running(tmp_path, Telegram, kind=InProcess, model=model) as (_, claude, chat):
            claude.script(say("first"), status(529), say("third"))
            other.script(say("second"))
            for word in "first", "second", "third":
                chat.say(chat.OWNER, "say the next word")
                await chat.showing(chat.dm(chat.OWNER), word)
            await chat.showing(chat.dm(chat.OWNER), "fallback model spare")
            assert len(other.requests) == 1 and KEY not in str(other.requests)
            assert "second" in text_of(claude.requests[-1])


class Speech(Server):
    def __init__(self):
        super().__init__()
        self.app.router.add_post("/v1/audio/transcriptions", self.transcribe)

    async def transcribe(self, request):
        form = await request.post()
        if request.headers["Authorization"] != "Bearer speech-key" or not form["model"]:
            return web.Response(status=401)
        sound = form["file"].file.read()
        return web.json_response({"text": sound.decode()}, status=500 if sound == b"bad" else 200)


@pytest.mark.parametrize("platform", [Telegram, Feishu])
async def test_a_voice_message_is_the_senders_words(tmp_path, platform):
    async with Speech() as speech:
        voice = {"base_url": f"{speech.url}/v1", "api_key": "speech-key"}
        async with running(tmp_path, platform, kind=InProcess, voice=voice) as (_, claude, chat):
            claude.script(say("heard"), say("not heard"))
            chat.say(chat.OWNER, "", file=("voice.ogg", "明天几点开会".encode()))
            await chat.showing(chat.dm(chat.OWNER), "heard")
            assert "] 明天几点开会\n[voice saved" in text_of(claude.requests[-1])
            chat.say(chat.OWNER, "", file=("voice.ogg", b"bad"))
            await chat.showing(chat.dm(chat.OWNER), "not heard")
            assert "HTTP 500" in text_of(claude.requests[-1])
