"""The command as a newcomer meets it, run in this process."""

import io
import os
from importlib.metadata import version
from unittest import mock

import pytest

from bot.cli import main
from tests.harness import Bot, Done


@pytest.fixture
def bot(tmp_path):
    return Bot(tmp_path)


@pytest.fixture
def guanjia(bot, capsys):
    """With `typed`, there is a terminal."""

    def run(*arguments, typed=None):
        keys = io.StringIO(typed)
        keys.isatty = lambda: typed is not None
        with (
            mock.patch.dict(os.environ, bot.env, clear=True),
            mock.patch.multiple("sys", argv=["guanjia", *map(str, arguments)], stdin=keys),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        code, (out, err) = ended.value.code, capsys.readouterr()
        return Done(1, out, code) if isinstance(code, str) else Done(code, out, err)

    return run


def test_the_version_is_printed_and_nothing_starts(guanjia):
    assert guanjia("--version") == Done(0, f"guanjia {version('guanjia')}\n", "")


@pytest.mark.parametrize(
    ("file", "text"),
    [("config.json", '\ufeff{"language": "ZH", "typo": 1}'), (".env", "GUANJIA_LANGUAGE=zh")],
)
def test_an_error_is_in_the_saved_language_whatever_the_locale(bot, guanjia, file, text):
    (bot.home / file).write_text(text, encoding="utf-8")
    assert not guanjia("resume", "nothing").err.isascii()


@pytest.mark.parametrize(
    "line",
    [
        "import",
        f"threads --limit {10**30}",
        "fork a --turn -1",
        "policy add maybe shell.write make",
        "policy add allow shell.write make --chat oc_123",
        "policy check shel.write make",
        "policy mode x",
        "policy list --scope feishu:oc_123",
        "memory list --scope feishu:oc_123",
        "skills share pdf oc_123",
        "credentials add name its-value",
    ],
)
def test_wrong_usage_ends_with_status_2(guanjia, line):
    assert guanjia(*line.split()).status == 2


@pytest.mark.parametrize("line", ["policy mode", "policy mode ask", "policy add deny shell.* rm"])
def test_a_broken_policy_is_named_and_is_not_wrong_usage(bot, guanjia, line):
    (bot.home / "policy.json").write_text("{")
    done = guanjia(*line.split())
    assert done.status == 1 and "policy.json, line 1" in done.err


@pytest.mark.parametrize("line", ["policy grant", "skills add", "repo add"])
def test_a_path_that_lacks_the_slash_after_its_tilde_is_named(guanjia, line):
    done = guanjia(*line.split(), "~no-such-user/shop")
    assert done.status == 1 and "~no-such-user/shop" in done.err


def test_a_permission_is_checked_in_any_letter_case(guanjia):
    guanjia("policy", "add", "deny", "shell.*", "rm *")
    assert guanjia("policy", "check", "Shell.Write", "ls; rm a", "--json").json["action"] == "deny"


def test_a_backup_into_a_missing_folder_does_not_take_its_name(bot, guanjia):
    (bot.home / "persona.md").write_text("kind")
    done = guanjia("backup", f"{bot.folder}/backups/")
    assert done.status == 1 and "no folder" in done.err
    assert not (bot.folder / "backups").exists()


def test_a_damaged_database_is_no_traceback(bot, guanjia):
    (bot.home / "usage.db").write_text("not a database" * 100)
    done = guanjia("usage")
    assert done.status == 1 and "guanjia doctor" in done.err


def test_an_empty_home_gives_no_backup_to_rely_on(bot, guanjia):
    done = guanjia("backup", bot.folder / "b.tar.gz")
    assert done.status == 1 and "GUANJIA_HOME" in done.err
    assert not (bot.folder / "b.tar.gz").exists()


@pytest.mark.parametrize(("typed", "status"), [("\n", 0), ("是\n", 0), ("what\nＮ\n", 3), ("", 1)])
def test_an_import_at_a_terminal_follows_the_answer(bot, guanjia, typed, status):
    (old := bot.folder / ".hermes").mkdir()
    (old / "MEMORY.md").write_text("- Likes tea")
    done = guanjia("import", typed=typed)
    assert done.status == status and "Likes tea" in done.out
    assert ("Likes tea" in bot.stored()) is (status == 0)


def test_a_restore_at_a_terminal_is_held_until_a_clear_answer(bot, guanjia):
    (persona := bot.home / "persona.md").write_text("then")
    assert guanjia("backup", archive := bot.folder / "b.tar.gz").status == 0
    persona.write_text("now")
    assert guanjia("restore", archive, typed="\nperhaps\n").status == 1
    held = guanjia("restore", "--json", typed="y\n")
    assert (held.status, held.json["go_on"]) == (3, None)
    assert guanjia("restore", typed="否\n").status == 0
    assert persona.read_text() == "then" and not (bot.home / "restore").exists()
