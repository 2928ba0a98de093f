import asyncio
import io
import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import BaseModel, Field

from brain.items import Replied, Returned, Said
from brain.llm import render
from brain.llm.presets import PRESETS, preset_for, usage_of
from brain.llm.roles import models
from brain.llm.settings import ModelSettings
from brain.model import Caller, Overflow, Rejected, Request, ToolSpec, ask_json
from brain.storage import Blobs
from brain.words import Problem
from tests.standins import claude as api
from tests.standins.base import until
from tests.standins.claude import Claude, call, calls, results, say, status, text_of

CALLER = Caller("owner")
SYSTEM = "Be kind. " * 300
TOOLS = [ToolSpec(name="shell", description="Runs. " * 400, input_schema={"type": "object"})]
HI = Said(text="hi")


class Verdict(BaseModel):
    score: int = Field(ge=0, le=9)


@pytest.fixture
async def claude():
    async with Claude() as claude:
        yield claude


@pytest.fixture
async def wire(claude, tmp_path):
    opened = []

    def wire(key=api.KEY, url=claude.url, **settings):
        settings = ModelSettings(**{"retry_seconds": 0} | settings)
        opened.append(models(settings, key, url, Blobs(tmp_path)))
        return opened[-1]["everyday"]

    yield wire
    for wired in opened:
        await wired.close()


def ask(model, *history, system=SYSTEM, on_text=None):
    return model.reply(Request(CALLER, system, history or [HI], TOOLS), on_text)


def answered(reply):
    step = Replied(blocks=reply.blocks)
    return [step, *(Returned(call=c.id, text=f"ran {c.name}") for c in step.calls)]


def picture(blobs, size):
    data = io.BytesIO()
    Image.new("1", size).save(data, "PNG")
    return blobs.put(data.getvalue(), ".jpg")


async def test_l2_a_tool_turn_is_replayed_with_its_thinking(claude, wire):
    model = wire()
    claude.script(calls(call("shell", command="列出"), call("ping"), text="On it."), say("Done."))
    reply = await ask(model)
    assert [c.input for c in Replied(blocks=reply.blocks).calls] == [{"command": "列出"}, {}]
    assert (await ask(model, HI, *answered(reply))).text == "Done."
    assert claude.requests[1]["messages"][1]["content"] == list(reply.blocks)
    assert (results(claude.requests[1]), claude.rejected) == (["ran shell", "ran ping"], [])


async def test_l2_an_endpoint_that_wants_thinking_takes_a_history_that_lost_it(claude, wire):
    claude.deepseek, model = True, wire(preset="DeepSeek", effort="high")
    claude.script(call("shell"))
    step, result = answered(await ask(model))
    assert (await ask(model, HI, Replied(blocks=step.blocks[1:]), result)).text == "Hello."


async def test_a_changed_prefix_is_rejected_until_the_thinking_is_dropped(wire):
    model = wire()
    [step] = answered(await ask(model))
    with pytest.raises(Rejected) as caught:
        await ask(model, HI, step, HI, system="Changed.")
    assert caught.value.ballast == "thinking"
    assert (await ask(model, HI, Replied(blocks=step.blocks[1:]), HI, system="Changed.")).text


IDS, TEXTS = st.sampled_from("abc"), st.sampled_from(["", " ", "words"])
BLOCKS = st.one_of(
    TEXTS.map(render.text),
    st.just({"type": "thinking", "thinking": "", "signature": "s"}),
    IDS.map(lambda id: {"type": "tool_use", "id": id, "name": "shell", "input": {}}),
)
ITEMS = st.one_of(
    st.builds(Said, text=TEXTS),
    st.builds(Returned, call=IDS, text=TEXTS, is_error=st.booleans()),
    st.builds(Replied, blocks=st.lists(BLOCKS, max_size=3)),
)


@given(st.lists(ITEMS, max_size=8), st.lists(ITEMS, max_size=3))
def test_l1_any_history_is_accepted_and_only_ever_appended_to(history, later):
    ids = [c.id for item in history if item.type == "replied" for c in item.calls]
    messages = render.messages(history, {})
    if len(set(ids)) == len(ids):
        api._check_turns(api._turns({"messages": messages}))
    grown = render.messages([*history, Replied(blocks=[render.text("ok")]), *later], {})
    assert grown[: len(messages)] == messages


@pytest.mark.parametrize(
    "fault",
    [
        *(status(code) for code in (408, 409, 429, 500, 529)),
        status(429, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"),
        api.error_event(),
        api.cut(),
        api.clean_close(),
        api.empty_body(),
        api.no_event_lines(),
        api.malformed_call(command="ls"),
        api.schema_failed(),
    ],
)
async def test_a_passing_failure_is_tried_again_and_the_text_starts_over(claude, wire, fault):
    claude.script(fault, say("Whole."))
    seen = []
    assert (await ask(wire(), on_text=seen.append)).text == seen[-1] == "Whole."
    assert len(claude.requests) == 2


async def test_retry_after_is_waited_out(claude, wire):
    claude.script(status(429, retry_after=30))
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as deadline:
            task = asyncio.ensure_future(ask(wire()))
            await until(lambda: claude.requests)
            deadline.reschedule(asyncio.get_running_loop().time() + 0.2)
            await task
    assert len(claude.requests) == 1


@pytest.mark.parametrize(
    ("fault", "attempts", "remedy"),
    [
        (status(401), 1, "ANTHROPIC_API_KEY"),
        (status(402), 1, "out of credit"),
        (status(400, "Your credit balance is too low"), 1, "out of credit"),
        (api.spend_limit(), 1, "spend limit"),
        (status(403), 1, "refused access"),
        (status(404), 1, "model.everyday"),
        (status(400, "odd {field}"), 1, "odd {field}"),
        (status(429, retry_after=3600), 1, "limiting the rate"),
        (status(529), 6, "overloaded"),
        (api.error_event("authentication_error"), 1, "ANTHROPIC_API_KEY"),
        (api.cut(), 6, "model.proxy"),
        (api.empty_body(), 3, "no usable answer"),
    ],
)
async def test_a_lasting_failure_names_its_remedy(claude, wire, fault, attempts, remedy):
    claude.brain = lambda body: fault
    with pytest.raises(Problem, match=remedy):
        await ask(wire())
    assert len(claude.requests) == attempts


@pytest.mark.parametrize("fault", [api.stall(), api.pings(), say("Late.", delay=600)])
async def test_l6_silence_ends_in_a_plain_error(claude, wire, fault):
    claude.brain = lambda body: fault
    with pytest.raises(Problem, match=r"model\.idle_seconds"):
        await ask(wire(idle_seconds=0.05, attempts=2))


@pytest.mark.parametrize(
    "fault", [status(413), status(400, "prompt is too long: 9 > 8"), api.window_exceeded()]
)
async def test_a_full_window_overflows(claude, wire, fault):
    claude.script(fault)
    with pytest.raises(Overflow):
        await ask(wire())


async def test_l3_a_cut_call_has_no_input_and_says_why(claude, wire):
    claude.script(api.cut_call(access="read", command="rm -r build/old"))
    reply = await ask(wire())
    assert (reply.stop, reply.blocks[-1]["input"]) == ("max_tokens", {})


@pytest.mark.parametrize(
    "step", [api.pause_turn(), api.refusal(), api.silence(), say("Hal", stop="max_tokens")]
)
async def test_a_conversation_goes_on_after_any_stop(claude, wire, step):
    model, history = wire(), [HI]
    claude.script(step)
    reply = await ask(model)
    assert (reply.stop, reply.detail) == (step.stop, step.category)
    history += answered(reply)
    history += answered(await ask(model, *history))
    assert (await ask(model, *history, HI)).text == "Hello."


async def test_calls_of_a_sloppy_endpoint_get_distinct_ids_and_run(claude, wire):
    same = {"type": "tool_use", "id": "call_0", "name": "shell", "input": {}}
    claude.brain, model, history = lambda body: api.Step((same,), "end_turn"), wire(), [HI]
    for _ in range(3):
        history += answered(reply := await ask(model, *history))
    assert (reply.stop, claude.rejected) == ("tool_use", [])


async def test_l4_images_are_sent_noted_when_lost_and_rejected_when_refused(claude, wire, tmp_path):
    model, blobs = wire(), Blobs(tmp_path)
    await ask(model, Said(text="", images=[picture(blobs, (9, 9)), "gone.png"]))
    assert text_of(claude.requests[0]).endswith(f"[image]\n{render.NO_IMAGE}")
    with pytest.raises(Rejected) as caught:
        await ask(model, Said(text="", images=[picture(blobs, (9000, 1))]))
    assert caught.value.ballast == "images"


async def test_half_a_character_does_not_fail_the_request(claude, wire):
    await ask(wire(), HI.model_copy(update={"text": "a\udc80b"}))
    assert text_of(claude.requests[0]).endswith("a?b")


async def test_the_cache_outlasts_a_wide_step_and_is_shared_between_chats(claude, wire):
    model = wire()
    claude.script(calls(*[call("shell")] * 30))
    first = await ask(model)
    assert (await ask(model, HI, *answered(first))).usage.cache_read == first.usage.prompt
    assert (await ask(model, Said(text="other"))).usage.cache_read == first.usage.prompt - 1
    assert (await ask(model, system="Another persona.")).usage.cache_read > 600


@pytest.mark.parametrize(("lifetime", "kept"), [("5m", False), ("1h", True)])
async def test_the_cache_lives_as_long_as_set(claude, wire, lifetime, kept):
    model, claude.clock = wire(cache_lifetime=lifetime), lambda: 0
    await ask(model)
    claude.clock = lambda: 600
    assert bool((await ask(model)).usage.cache_read) == kept


@pytest.mark.parametrize("preset", ["claude", "deepseek"])
async def test_a_shape_reaches_the_model(claude, wire, preset):
    claude.deepseek = preset == "deepseek"
    claude.script(say('{"score": 3}'))
    assert await ask_json(wire(preset=preset), CALLER, "Judge.", "x", Verdict) == Verdict(score=3)
    assert "score" in json.dumps(claude.requests[0])


@pytest.mark.parametrize(
    ("model", "field", "settings", "usd"),
    [
        ("claude-sonnet-5-6", "output_tokens", {}, 10),
        ("claude-sonnet-5-6", "cache_read_input_tokens", {}, 0.1),
        ("claude-sonnet-5-6", "cache_creation_input_tokens", {"cache_lifetime": "5m"}, 2.5),
        ("claude-sonnet-5-6", "cache_creation_input_tokens", {}, 4),
        ("claude-haiku-5-5", "output_tokens", {}, 0.5),
        ("claude-haiku-5-5", "input_tokens", {}, 0.5),
        ("Other", "input_tokens", {}, None),
        ("Other", "output_tokens", {"prices": {"other": {"input": 1, "output": 3}}}, 3),
    ],
)
def test_a_million_tokens_cost_the_list_price(model, field, settings, usd):
    usage = usage_of(model, {field: 10**6}, ModelSettings(**settings), claude=True)
    assert usage.usd == pytest.approx(usd)


async def test_a_discarded_attempt_adds_to_the_cost_but_not_the_prompt(claude, wire):
    model = wire()
    await ask(model)
    once = (await ask(model)).usage
    claude.script(replace(say("Hello."), stop="schema_enforcement_failed"))
    twice = (await ask(model)).usage
    assert (twice.prompt, twice.usd) == (once.prompt, pytest.approx(2 * once.usd))


def test_a_known_address_selects_its_preset():
    for preset in PRESETS.values():
        assert all(preset_for(ModelSettings(), url.upper()) is preset for url in preset.urls)
    assert preset_for(ModelSettings(), "https://gateway.example") is PRESETS["claude"]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"url": "gateway.example"}, "BASE_URL"),
        ({"key": "密钥"}, "KEY"),
        ({"preset": "glm"}, "every"),
    ],
)
async def test_bad_settings_are_named(wire, given, named):
    with pytest.raises(Problem, match=named):
        wire(**given)


async def test_requests_go_through_the_proxy(claude, wire):
    async with Claude() as proxy:
        await ask(wire(proxy=proxy.url, url=f"{claude.url}/v1/"))
    assert (len(proxy.requests), claude.requests) == (1, [])


async def test_streams_do_not_queue_and_stopping_one_closes_it(claude, wire):
    claude.brain, model = lambda body: api.stall(), wire()
    tasks = [asyncio.create_task(ask(model)) for _ in range(120)]
    await until(lambda: claude.active == 120)
    for task in tasks:
        task.cancel()
    await until(lambda: claude.active == 0)


def test_the_sdk_is_loaded_late_and_in_part_but_nothing_of_it_is_lost():
    script = """
import sys, brain.llm.client, brain.llm.lazy as lazy
assert "anthropic" not in sys.modules
lazy.defer_sdk()
import anthropic
client = anthropic.AsyncAnthropic(api_key="key")
checked = anthropic.__version__.startswith(lazy.CHECKED)
assert ("anthropic.resources" not in sys.modules) == checked
assert client.messages and anthropic.AnthropicVertex and anthropic.types.Message
"""
    subprocess.run([sys.executable, "-c", script], check=True)
