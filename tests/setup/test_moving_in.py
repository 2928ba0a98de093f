import json
from contextlib import closing
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.setup.importing import carry, entries, survey
from brain.secrets import Secrets
from memory.store import Store
from skills.library.shelf import Shelf
from tests.harness import Bot

KEY = "f00d1234beef5678"


def skill(name, body="Do it."):
    return f"---\nname: {name}\ndescription: Does {name}.\n---\n{body}\n"


OPENCLAW = {
    "openclaw.json": f"{{models: {{apiKey: '{KEY}'}}}}",
    "workspace/USER.md": "_Fill this in._\n\n- **Name:** Li\n- **Pronouns:** _(optional)_",
    "workspace/MEMORY.md": f"\ufeff## Work\r\n- Deploys with {KEY}\r\n  - on Fridays\r\n\r\n喝茶",
    "workspace/SOUL.md": "Not wanted",
    "workspace/memory/2026-03-08.md": "Fixed the router. 密码：hunter2hunter2",
    "skills/deploy/SKILL.md": skill("deploy", "The shared one."),
    "workspace/skills/deploy/SKILL.md": skill("deploy"),
    "workspace/skills/deploy/run.sh": f"curl -u {KEY}",
    "workspace/skills/deploy/.env": "OTHER=hunter2hunter2",
}
HERMES = {
    ".env": f"OPENROUTER_API_KEY={KEY}",
    "memories/MEMORY.md": f"Uses {KEY}.\n\nRotate it.\n§\n喜欢喝茶",
    "skills/.bundled_manifest": "stock:0123\n",
    "skills/devops/deploy/SKILL.md": skill("deploy"),
    "skills/devops/stock/SKILL.md": skill("stock"),
    "skills/.hub/quarantine/bad/SKILL.md": skill("bad"),
}
NANOBOT = {
    "config.json": json.dumps({"providers": {"openai": {"apiKey": KEY}}}),
    "workspace/USER.md": "- **Name**: (your name)\n- [ ] Casual\n- [x] Technical\n- \n\n---",
    "workspace/memory/MEMORY.md": "## Notes\n\n(Nothing yet)\n\n- [ ] Renew the passport",
    "workspace/memory/history.jsonl": json.dumps(
        {"cursor": 1, "timestamp": "2026-03-08 09:05", "content": f"Fixed the router, {KEY}"}
    ),
    "workspace/skills/deploy/SKILL.md": skill("deploy"),
}


def written(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


@pytest.mark.parametrize(
    ("files", "facts", "notes"),
    [
        (OPENCLAW, ["Deploys with [secret]\n  - on Fridays", "喝茶", "**Name:** Li"], 1),
        (HERMES, ["Uses [secret].\n\nRotate it.", "喜欢喝茶"], 0),
        (NANOBOT, ["[x] Technical", "[ ] Renew the passport"], 1),
    ],
)
async def test_memory_and_skills_come_once_and_secrets_never(tmp_path, files, facts, notes):
    bot, source = Bot(tmp_path), written(tmp_path / "old", files)
    with closing(Store(bot.home, Secrets())) as store:
        shelf = Shelf(bot.home)
        haul = survey(source, store, shelf, Secrets(), UTC)
        assert not list(bot.home.iterdir())
        await carry(haul, store, shelf)
        assert sorted(fact.text for fact in store.facts("owner")) == sorted(facts)
        assert [(n.at.month, n.at.day) for n in haul.notes] == [(3, 8)] * notes
        assert {n: s.body() for n, s in shelf.scan(shelf.folder).skills.items()} == {
            "deploy": "Do it."
        }
        store.forget("owner", store.facts("owner")[0].id)
        again = survey(source, store, shelf, Secrets(), UTC)
    assert not (haul.faults or again.faults or again.facts or again.notes or again.skills)
    assert KEY not in bot.stored() and "hunter2" not in bot.stored()


async def test_nothing_is_imported_without_a_yes_and_a_bad_file_stops_no_other(tmp_path):
    bot = Bot(tmp_path)
    written(tmp_path / ".hermes", HERMES | {"skills/broken/SKILL.md": "no frontmatter"})
    written(bot.home, {"skills/deploy/SKILL.md": skill("deploy", "Mine.")})
    shown = await bot.cli("import")
    assert shown.status == 3 and "喜欢喝茶" in shown.out and KEY not in shown.out
    assert not (bot.home / "memory").exists()
    done = await bot.cli("import", "--yes", "--json")
    assert (done.status, done.json["imported"], len(done.json["left_out"])) == (1, True, 2)
    assert (
        "喜欢喝茶" in bot.stored() and "Mine." in (bot.home / "skills/deploy/SKILL.md").read_text()
    )


@given(st.lists(st.tuples(st.sampled_from(["", "- ", "  - ", "1. ", "\n", "```\n"]), st.uuids())))
def test_no_line_that_says_something_is_lost_or_repeated(lines):
    found = str(list(entries("\n".join(f"{mark}x{word}" for mark, word in lines))))
    assert all(found.count(str(word)) == 1 for _, word in lines)
