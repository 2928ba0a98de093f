import asyncio

from bot.api.channel import CONSOLE
from brain.context import Agent
from brain.events import Posted
from brain.hub import MAX_WAITING
from brain.ops import Publish
from brain.people import OWNER_SCOPE, TERMINAL
from brain.posts import Button, Card, File, Plain, Post
from brain.secrets import Secrets
from brain.threads import Threads
from brain.words import Words
from tests.api.serving import serving
from tests.standins.base import until
from tests.standins.claude import KEY, call, say, stall, text_of
from tests.standins.telegram import Telegram


def posts(timeline):
    return [post for _, entry in timeline for post in entry["posts"]]


async def test_a_turn_is_stored_before_it_is_acknowledged_and_taken_once(tmp_path):
    async with serving(tmp_path) as (api, bot, claude):
        claude.script(say("Hello."))
        id = (await api.post("threads", key="a"))["id"]
        assert (await api.post("threads", key="a"))["id"] == id
        twice = [api.post(f"threads/{id}/turns", text="Good day", key="k") for _ in range(2)]
        assert sorted(taken["repeated"] for taken in await asyncio.gather(*twice)) == [False, True]
        assert bot.house.threads.path(id).read_text().count('"type":"received"') == 1
        assert (await api.events(id, "turn_ended"))[-1][1]["text"] == "Hello."
        about = await api.get(f"threads/{id}")
        assert (about["title"], about["turns"], about["model_calls"]) == ("Good day", 1, 1)
        assert about["usd"] > 0
        assert id in [row["id"] for row in await api.get("threads")]
        async with api.request("GET", "/metrics") as response:
            assert 'guanjia_turns_total{outcome="done"} 1.0' in await response.text()


async def test_events_can_be_followed_from_any_position(tmp_path):
    async with serving(tmp_path) as (api, bot, _):
        thread = bot.house.threads.get(id := (await api.post("threads"))["id"])
        for number in range(30):  # more than one batch
            thread.record(Posted(posts=(Post(content=Plain(text=f"{number}\n\n\u2028" * 4000)),)))
        await bot.quiet()
        whole = await api.events(id)
        assert [data["seq"] for _, data in whole] == list(range(1, 62))
        for after in 1, 17, 60, 61, 500:
            assert await api.events(id, after=after) == whole[after:]
        assert await api.events(id, after=2, headers={"Last-Event-ID": "40"}) == whole[40:]
        assert await api.events(id, after=-5) == whole[-5:]
        assert await api.events(id, after=-500) == whole


async def test_drafts_stream_with_no_part_of_a_secret_or_of_reasoning(tmp_path):
    async with serving(tmp_path) as (api, _, claude):
        text = f"<think>hidden</think>The key is {KEY} and the token is {api.token}, both of them."
        claude.script(say(text, chunk_delay=0.12))
        events = await api.turn((await api.post("threads"))["id"], "Tell me")
        drafts = [data["text"] for name, data in events if name == "draft"]
        shown = "The key is [secret] and the token is [secret], both of them."
        assert drafts
        # Up to three letters of a secret may show before it is recognised.
        assert all(shown.startswith(draft[:-3]) for draft in drafts)
        assert KEY not in str(events) and api.token not in str(events)


async def test_an_interrupt_ends_the_turn(tmp_path):
    async with serving(tmp_path) as (api, _, claude):
        claude.script(stall())
        await api.turn(id := (await api.post("threads"))["id"], "Go", until="draft")
        assert await api.post(f"threads/{id}/interrupt") == {"stopped": True}
        assert (await api.events(id, "turn_ended"))[-1][1]["outcome"] == "stopped"
        assert await api.post(f"threads/{id}/interrupt") == {"stopped": False}


async def test_a_full_queue_is_a_retryable_error(tmp_path):
    async with serving(tmp_path) as (api, _, claude):
        claude.script(stall())
        await api.turn(id := (await api.post("threads"))["id"], "Go", until="draft")
        for _ in range(MAX_WAITING):
            await api.post(f"threads/{id}/turns", text="more")
        async with api.request("POST", f"/v1/threads/{id}/turns", {"text": "more"}) as response:
            assert (response.status, response.headers["Retry-After"]) == (429, "5")
            assert (await response.json())["retryable"]


async def test_a_chats_thread_is_forked_or_resumed_before_the_api_may_speak_in_it(tmp_path):
    async with serving(tmp_path, Telegram) as (api, bot, claude, telegram):
        claude.script(say("First."), say("Second."), say("Third."))
        for words, reply in ("the apple", "First."), ("the pear", "Second."):
            telegram.say(telegram.OWNER, words)
            await telegram.showing(telegram.dm(telegram.OWNER), reply)
        await bot.quiet()
        [id] = [row["id"] for row in await api.get("threads") if row["title"]]
        assert await api.status("POST", f"/v1/threads/{id}/turns", {"text": "x"}) == 409
        fork = (await api.post(f"threads/{id}/fork", turn=1))["id"]
        await api.turn(fork, "the plum")
        heard = str(claude.requests[-1])
        assert "the apple" in heard and "the pear" not in heard
        assert "the plum" in text_of(claude.requests[-1])
        assert (await api.get("overview"))["thread"] != fork
        resumed = (await api.post(f"threads/{id}/resume", console=True))["id"]
        assert (await api.get("overview"))["thread"] == resumed != fork
        assert (await api.post(f"threads/{fork}/resume"))["id"] == fork
        assert await api.status("POST", f"/v1/threads/{id}/fork", {"turn": 9}) == 409


async def test_an_approval_of_another_chat_is_answered_once(tmp_path):
    async with serving(tmp_path, Telegram) as (api, bot, claude, telegram):
        claude.script(call("shell", command="echo x >> made", access="host"), say("Made."))
        telegram.say(telegram.MEMBER, "make it", chat=telegram.GROUP)
        await telegram.card(telegram.GROUP)
        [ask] = await api.get("approvals")
        assert "echo x >> made" in str(ask["shown"]["parts"])
        path = f"/v1/approvals/{ask['card']}"
        twice = [api.status("POST", path, {"choice": "once"}) for _ in range(2)]
        assert sorted(await asyncio.gather(*twice)) == [200, 409]
        await telegram.showing(telegram.GROUP, "Made.")
        assert [path.read_text() for path in bot.home.glob("workspaces/group-*/made")] == ["x\n"]
        assert await api.get("approvals") == []


async def test_using_the_console_does_not_draw_warnings_away_from_the_owners_chat(tmp_path):
    async with serving(tmp_path, Telegram) as (api, bot, _, telegram):
        await api.post("chat", text="/help")
        bot.house.owner.warn(Words("Trouble.", "有麻烦。"))
        await telegram.showing(telegram.dm(telegram.OWNER), "Trouble.")


async def test_what_other_threads_send_here_is_relayed_and_its_cards_work(tmp_path):
    async with serving(tmp_path) as (api, bot, _):
        house, chat = bot.house, (await api.get("overview"))["thread"]
        job = house.threads.start(CONSOLE, OWNER_SCOPE, Agent(name="job"))
        card = Card(id="c", kind="test", title="Open", buttons=(Button(id="undo", label="Undo"),))

        async def undo(context, card, button):
            done = card.model_copy(update={"title": f"{button} {context.thread}", "buttons": ()})
            await house.hub.submit(job, Publish(posts=(Post(content=done),)))
            return Words("Undone.", "已撤销。")

        house.hub.handlers["test"] = undo
        file = File(name="a.html", blob=house.blobs.put(b"<p>"))
        await house.hub.submit(job, Publish(posts=(Post(content=file), Post(content=card))))
        await bot.quiet()
        sent, copy = posts(await api.events(chat, view="timeline"))
        async with api.request("GET", f"/v1/files/{sent['blob']}") as got:
            assert (got.content_type, await got.read()) == ("application/octet-stream", b"<p>")
        pressed = await api.post(f"threads/{chat}/cards/{copy['id']}", button="undo")
        assert pressed == {"notice": "Undone."}
        house.owner.warn(Words("Trouble.", "有麻烦。"))
        await until(lambda: "Trouble." in house.threads.path(chat).read_text())
        *_, update, _ = posts(await api.events(chat, view="timeline"))
        assert (update["id"], update["title"]) == (copy["id"], f"undo {job.id}")


async def test_the_terminals_thread_is_followed_without_taking_its_lock(tmp_path):
    async with serving(tmp_path) as (api, bot, _):
        terminal = Threads(bot.home, Secrets())
        thread = terminal.current(TERMINAL, OWNER_SCOPE)
        following = asyncio.create_task(api.events(thread.id, "posted"))
        assert (await api.get(f"threads/{thread.id}"))["chat"] == TERMINAL.chat
        thread.record(Posted(posts=(thread.notice(Words("Here.", "在。")),)))
        assert [name for name, _ in await following] == ["opened", "posted"]
        terminal.close()
        assert await api.status("POST", f"/v1/threads/{thread.id}/interrupt") == 409
        assert Threads(bot.home, Secrets()).get(thread.id)
