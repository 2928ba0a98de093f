"""What `run` and `chat` do before anything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bot.logs import start_logging
from bot.settings import BadSettings, Settings, load_settings
from brain.secrets import Secrets
from brain.storage import write_atomically
from brain.words import Problem, Words

LAST_GOOD = "config.last-good.json"
RESTORE = "restore"  # while this folder is in the home, a restore awaits the owner's word

FELL_BACK = Words(
    "config.json is broken and left as it is; its last good copy is in use. {why}",
    "config.json 有误，文件保持原样，现在使用的是上一份正确的配置。{why}",
)
TAKEN = Words(
    "`guanjia {name}` is already running for {home}.", "{home} 已有一个 `guanjia {name}` 在运行。"
)
HELD = Words(
    "A backup was restored, so nothing starts until you choose:\n"
    "  guanjia restore --drop    leave what was unfinished or missed\n"
    "  guanjia restore --go-on   take it up again; what was done since the backup may be repeated",
    "已恢复备份，在你选择之前不会启动：\n"
    "  guanjia restore --drop    放弃未完成和错过的任务\n"
    "  guanjia restore --go-on   继续这些任务；备份之后做过的事可能再做一遍",
)


class Blocked(Problem):
    """Ends a command with exit status 3."""


def settings_to_run(home: Path) -> tuple[Settings, Words | None]:
    """A bad edit must not become a crash loop under a supervisor, with nobody told."""
    config, last_good = home / "config.json", home / LAST_GOOD
    try:
        settings = load_settings(home)
    except BadSettings as problem:
        if not (config.exists() and last_good.exists()):
            raise
        return load_settings(home, LAST_GOOD), FELL_BACK.format(why=problem.words)
    if not config.exists():
        last_good.unlink(missing_ok=True)
    elif not last_good.exists() or last_good.read_bytes() != config.read_bytes():
        write_atomically(last_good, config.read_bytes(), 0o600)
    return settings, None


@contextmanager
def started(home: Path, settings: Settings, name: str) -> Iterator[Secrets]:
    """Be the only process of this name on the home, with a log."""
    try:
        lock = FileLock(home / f"{name}.lock").acquire(timeout=1)
    except Timeout:
        raise Problem(TAKEN.format(name=name, home=home)) from None
    with lock:
        if (home / RESTORE).exists():
            raise Blocked(HELD)
        secrets = Secrets(settings.secrets())
        start_logging(home / "logs" / f"{name}.log", secrets, echo=name == "run")
        yield secrets
