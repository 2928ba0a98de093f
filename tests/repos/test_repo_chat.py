import json
from dataclasses import replace

from brain.secrets import Secrets
from skills.repos.manifest import Registry
from skills.repos.tools import Repos
from tests.harness import InProcess, running
from tests.repos.checkouts import SHOP, commit, registered
from tests.repos.test_repo_profile import LOCKS, claim, drafted
from tests.standins.claude import call, results, say, text_of
from tests.standins.telegram import Telegram
from tests.support import context_in


def use(tool, **input):
    return call("use_tool", name=tool, input=input)


async def test_the_owner_adds_and_accepts_through_cards_and_is_briefed_once(tmp_path):
    commit(tmp_path / "shop", SHOP)
    async with running(tmp_path, Telegram, kind=InProcess) as (bot, claude, chat):
        dm, registry = chat.dm(chat.OWNER), Registry(bot.home)
        claude.script(use("repo", action="add", source=str(tmp_path / "shop")), say("Added."))
        chat.say(chat.OWNER, "add my repository")
        card = await chat.card(dm)
        assert str(tmp_path / "shop") in card.text and not registry.names()
        await chat.press(chat.OWNER, card, 0)
        await chat.showing(dm, "Added.")
        await bot.quiet()

        await drafted(registry.get("shop"), claim())
        claude.script(use("repo", action="accept", name="shop"), say("Kept."))
        chat.say(chat.OWNER, "accept the draft")
        card = await chat.card(dm)
        assert LOCKS in card.text
        await chat.press(chat.OWNER, card, 0)
        await chat.showing(dm, "Kept.")

        for answer in "One.", "Two.":
            claude.script(use("repo_map", repo="shop", query="refund"), say(answer))
            chat.say(chat.OWNER, "shop的退款在哪？")
            await chat.showing(dm, answer)
        [found] = results(claude.requests[-1])
        assert found.startswith("<untrusted") and "def refund_order" in found
        assert text_of(claude.requests[-1]).count(LOCKS) == 1


async def test_a_group_sees_only_what_is_shared_with_it_and_manages_nothing(tmp_path):
    async with running(tmp_path, Telegram, kind=InProcess) as (bot, claude, chat):
        registered(tmp_path, shared_with=[f"telegram:{chat.GROUP}"])
        registered(tmp_path, {"a.py": "def refund_privately(): ..."}, name="diary")
        claude.script(
            use("repo_map", repo="shop", query="refund"),
            use("repo_map", repo="diary", query="refund"),
            use("repo", action="list"),
            say("Done."),
        )
        chat.say(chat.MEMBER, "look at diary", chat=chat.GROUP)
        await chat.showing(chat.GROUP, "Done.")
        seen = json.dumps(claude.requests[-1])
        assert "def refund_order" in seen and "Known: shop." in seen
        assert not any(
            text in seen for text in ("privately", "Repository diary", str(tmp_path / "diary"))
        )


def test_the_skills_of_the_repository_at_hand_are_offered(tmp_path):
    shop, home = registered(tmp_path), tmp_path / "home"
    folders = Repos(Registry(home), Secrets()).skill_folders
    assert folders(context_in(home, data={"repo": "shop"})) == [shop.folder / "skills"]
    assert folders(replace(context_in(home), words="release Shop")) == [shop.folder / "skills"]
    assert folders(replace(context_in(home), words="go shopping")) == []
