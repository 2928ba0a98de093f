"""Agent Skills and Markdown commands."""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from bot.cli import app
from brain.git import git
from brain.words import Problem
from skills.library import listing
from skills.library.installing import install, repository
from skills.library.pages import split_page
from skills.library.shelf import SHIPPED, Shelf
from skills.library.skill import Skill
from tests.standins.claude import say
from tests.support import GROUP, MEMBER, context_in

DENY = 3


def make(root, name, description="Counts beans.", body="Count them twice.", more="", **files):
    (folder := root / name).mkdir(parents=True, exist_ok=True)
    page = f"---\nname: {name}\ndescription: {description}\n{more}---\n{body}\n"
    (folder / "SKILL.md").write_text(page)
    for file, text in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text)
        (folder / file).chmod(0o755)
    return folder


def proposal(name="deploy", body="Run make deploy."):
    input = {"name": name, "description": "Use when: deploying", "body": body}
    return {"name": "propose_skill", "input": input}


async def test_a_skill_costs_one_line_until_it_is_loaded(scene):
    await scene.says("hello", say("hi"))
    first = scene.claude.requests[-1]
    make(scene.home / "skills", "beans", **{"references/kinds.md": "Broad and runner."})
    await scene.says("again", say("hi"))
    assert "beans: Counts beans." in scene.heard and "twice" not in scene.heard
    assert "Count them twice." in await scene.calls("skill", name="Beans")
    assert await scene.calls("skill", name="beans", file="./references/kinds.md") == (
        "Broad and runner."
    )
    assert "no such file" in await scene.calls("skill", name="beans", file="../../config.json")
    assert all(scene.claude.requests[-1][part] == first[part] for part in ("tools", "system"))


async def test_a_script_runs_in_the_sandbox_and_allowed_tools_approves_nothing(scene):
    files = {"scripts/count.sh": "#!/bin/sh\necho 42 beans\n", ".env": "KEY=1"}
    make(scene.home / "skills", "beans", more="allowed-tools: shell Bash(*)\n", **files)
    assert "scripts/count.sh" in await scene.calls("skill", name="beans")
    assert not (scene.bot.workspace / ".skills/beans/.env").exists()
    card = await scene.calls("shell", command=".skills/beans/scripts/count.sh")
    assert "42 beans" in await scene.presses(card)


async def test_the_owners_skills_reach_a_group_only_once_shared(scene):
    make(scene.home / "skills", "beans", more=f"chats: telegram:{scene.group}\n")
    there = {"user": scene.chat.MEMBER, "chat": scene.group}
    assert "No skill matches" in await scene.calls("skill", name="beans", **there)
    assert "Counts beans" not in scene.heard and "propose_skill" not in scene.heard
    assert "Look first" in await scene.calls("skill", name="incident-triage", **there)
    Shelf(scene.home).share("beans", [f"Telegram：{scene.group}"])
    assert "twice" in await scene.calls("skill", name="beans", **there)


async def test_a_broken_skill_is_named_and_skipped(scene):
    make(scene.home / "skills", "beans")
    make(scene.home / "skills", "bad", description="Use when: never")
    assert "line 3" in await scene.calls("skill", name="bad")
    assert "beans: Counts" in scene.heard
    assert "bad/SKILL.md, line 3" in (await scene.says("/status")).text


async def test_a_proposed_skill_is_inactive_until_the_owner_approves_it(scene):
    page = scene.home / "skills/deploy/SKILL.md"
    rule = {"permission": "*", "pattern": "*", "action": "allow"}
    scene.write("policy.json", json.dumps({"version": 1, "rules": [rule]}))
    await scene.presses(await scene.calls("use_tool", **proposal()), DENY)
    card = await scene.calls("use_tool", **proposal())
    assert not page.exists()
    shown = card.text
    await scene.presses(card)
    assert page.read_text().strip() in shown
    assert await scene.calls("skill", name="deploy") == "Run make deploy."

    card = await scene.calls("use_tool", **proposal(body="Run make ship."))
    assert "-Run make deploy." in card.text
    await scene.presses(card)
    [old] = scene.home.glob("skills/.previous/*/*/SKILL.md")
    assert "make deploy" in old.read_text() and "make ship" in page.read_text()


async def test_m6_a_proposal_never_replaces_what_the_owner_wrote_or_edited(scene):
    skills = scene.home / "skills"
    make(skills, "written")
    make(skills, "broken", description="a: b")
    make(skills, "renamed").rename(skills / "elsewhere")
    await scene.presses(await scene.calls("use_tool", **proposal()))
    card = await scene.calls("use_tool", **proposal(body="Newer."))
    make(skills, "deploy", body="The owner's edit, made while the card waited.")
    before = {path: path.read_text() for path in skills.rglob("SKILL.md")}
    assert "not yours" in await scene.presses(card)
    for name in "Written", "broken", "renamed", "deploy", "daily_brief":
        assert "not yours" in await scene.calls("use_tool", **proposal(name))
    assert "at most 64" in await scene.calls("use_tool", **proposal("../out"))
    assert {path: path.read_text() for path in skills.rglob("SKILL.md")} == before


async def test_a_markdown_file_is_a_slash_command(scene):
    scene.write("commands/Fix.md", "---\nargument-hint: [a] [b]\n---\nFix $ARGUMENTS today.")
    scene.write("commands/周报.md", f"---\nchats: telegram:{scene.group}\n---\nSum up the week.")
    scene.write("commands/new.md", "Never sent.")
    await scene.says("/fix the door", say("ok"))
    assert "Fix the door today." in scene.heard
    there = {"user": scene.chat.MEMBER, "chat": scene.group}
    await scene.says(" /周报 briefly", say("ok"), **there)
    assert "Sum up the week.\n\nbriefly" in scene.heard
    await scene.says("/fix", **there)
    await scene.says("/new")
    assert len(scene.claude.requests) == 2
    assert "/new exists already" in (await scene.says("/status")).text


def test_five_hundred_skills_keep_the_brief_bounded_and_can_be_searched(tmp_path):
    for n in range(500):
        make(tmp_path / "skills", f"job-{n}", f"Use this for 报表 number {n}. " + "More. " * 100)
    make(tmp_path / "skills", "zip", "Use this for reconciling invoices. 核对发票。")
    offered = Shelf(tmp_path).offered(context_in(tmp_path)).values()
    brief = listing.brief(offered)
    assert len(brief.encode()) < listing.BRIEF_BYTES + 100 and "zip" not in brief
    for query in "use reconcile an invoice", "帮我核对一下报表和发票":
        assert listing.search(offered, query)[0].startswith("zip: ")


def test_a_repositorys_skills_come_first_and_cannot_lead_out(tmp_path):
    repo = tmp_path / "repo"
    make(repo, "daily-brief", "The repository's.")
    (repo / "private").symlink_to(make(tmp_path / "skills", "private"))
    offered = Shelf(tmp_path, [lambda _: [repo]]).offered(context_in(tmp_path, MEMBER, GROUP))
    assert offered["daily-brief"].description == "The repository's." and "private" not in offered


def test_the_shipped_skills_are_whole(tmp_path):
    found = Shelf(tmp_path).scan(SHIPPED)
    assert (len(found.skills), found.faults) == (3, {})


@pytest.mark.parametrize("planted", [".skills", ".skills/beans", ".skills/beans/run.sh"])
def test_unpacking_follows_no_link_in_the_workspace(tmp_path, planted):
    skill = Skill.at(make(tmp_path, "beans", **{"run.sh": "true"}) / "SKILL.md")
    (outside := tmp_path / "outside").mkdir()
    (link := tmp_path / "workspace" / planted).parent.mkdir(parents=True)
    link.symlink_to(outside / "file" if link.suffix else outside)
    with suppress(OSError):
        skill.copy_into(tmp_path / "workspace", type(link)(".skills/beans"))
    assert not list(outside.iterdir())


async def test_a_collection_is_installed_from_git_without_what_leads_out(tmp_path):
    repo, shelf = tmp_path / "repo", Shelf(tmp_path)
    make(repo / "skills", "good", **{"run.sh": "true"})
    (make(repo / "skills", "thief") / "notes.md").symlink_to(tmp_path / "config.json")
    (make(repo / "skills", "burglar") / "all").symlink_to(tmp_path)
    for step in ["init"], ["add", "."], ["commit", "-m", "skills"]:
        await git(repo, *step)
    done = await install(shelf, repo.as_uri())
    assert done.names == ["good"] and ["leads out" in f.en for f in done.faults] == [True, True]
    assert list(shelf.scan(shelf.folder).skills) == ["good"] and not shelf.faults()
    assert os.access(shelf.folder / "good/run.sh", os.X_OK)
    with pytest.raises(Problem, match="git clone failed"):
        await install(shelf, (tmp_path / "none").as_uri())


def test_a_browsers_link_names_branch_and_folder():
    link = "https://example.com/o/r/blob/main/skills/pdf/SKILL.md"
    assert repository(link) == ("https://example.com/o/r", "main", "skills/pdf/")
    assert repository("git@example.com:o/r.git") and not repository("--upload-pack=x")


def test_the_command_adds_lists_shares_and_removes(tmp_path):
    def run(*words):
        env = {"GUANJIA_HOME": str(tmp_path / "home"), "GUANJIA_LANGUAGE": "en"}
        return CliRunner().invoke(app, ["skills", *map(str, words)], env=env)

    def own():
        rows = json.loads(run("list", "--json").stdout)
        return [(r["name"], r["chats"], r["description"]) for r in rows if r["origin"] == "own"]

    make(tmp_path / "source", "peas")
    folder = make(tmp_path / "source", "beans")
    assert run("add", folder.parent, "--only", "beans").exit_code == 0
    run("share", "beans", "feishu:oc_1")
    make(folder.parent, "beans", "Newer.")
    assert "--replace" in run("add", folder).stderr
    assert own() == [("beans", ["feishu:oc_1"], "Counts beans.")]
    run("add", folder, "--replace")
    assert own() == [("beans", ["feishu:oc_1"], "Newer.")]
    run("remove", "beans")
    assert own() == [] and len(list(tmp_path.glob("home/skills/.previous/*/*/SKILL.md"))) == 2
    run("add", folder)
    assert own() == [("beans", [], "Newer.")]


async def test_a_removed_skill_comes_back_under_its_folders_name(tmp_path):
    shelf = Shelf(tmp_path)
    (folder := shelf.folder / "beans").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Counts beans.\n---\nGo.")
    assert (await install(shelf, str(shelf.remove("beans")))).names == ["beans"]


def test_a_page_saved_on_windows_reads_the_same(tmp_path):
    page = tmp_path / "SKILL.md"
    page.write_bytes(
        "\ufeff---\r\nName: My_Skill\r\nDescription: 数豆子\r\n---\r\nGo.\r\n".encode()
    )
    assert Skill.at(page) == Skill("my-skill", "数豆子", tmp_path)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("ab:-[]{}\"'*&\n ：") | st.just("argument-hint: [a] [b]"))
def test_a_page_is_refused_or_keeps_its_body(head):
    body = "argument-hint: stays"
    with suppress(Problem):
        assert split_page(f"---\n{head}\n---\n{body}", "page")[1].endswith(body)
