"""The coding harnesses, and how each is started so that it asks before it acts."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from approvals.paths import expanded
from brain import processes
from brain.storage import write_atomically
from brain.values import Json
from brain.words import Problem, Words
from skills.delegate.settings import HarnessSettings
from skills.delegate.worktree import Job

CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials"),
    *(".npmrc", ".pypirc", ".config/gh", ".config/gcloud", ".config/git/credentials"),
    *(".claude", ".claude.json", ".codex", ".local/share/opencode", ".local/share/keyrings"),
    *(".cargo/credentials.toml", ".password-store", "Library/Keychains"),
)
# These call private client methods, outlive the job, or have nothing to do with code.
GROK_UNUSED_TOOLS = (
    *("enter_plan_mode", "exit_plan_mode", "ask_user_question", "monitor", "send_feedback"),
    *("scheduler_create", "scheduler_delete", "scheduler_list", "update_goal"),
    *("image_gen", "image_edit", "image_to_video", "reference_to_video"),
)
OPENCODE_UNUSED_TOOLS = ("task", "question", "todowrite", "skill")
PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy")
GROK_OFF = ("SUBAGENTS", "WORKFLOWS", "MEMORY", "TURN_SUMMARY", "ERROR_REPORTING")

MISSING = Words(
    "{program} is not installed. Run `npm install -g {package}`, or set delegate.{name}.program.",
    "没有安装 {program}。请运行 `npm install -g {package}`，或设置 delegate.{name}.program。",
)
NO_MODEL = Words(
    "delegate.{name}.base_url is set, so delegate.{name}.model is needed too.",
    "设置了 delegate.{name}.base_url，还需要设置 delegate.{name}.model。",
)
ASKS_ALL = Words(
    "It asks before each read, edit and command.", "每次读取、修改和执行命令前都会请示。"
)
ASKS_SOME = Words(
    "It decides for itself what to ask, and only that is checked.",
    "是否请示由它自己决定，只有它请示的操作才经过审批。",
)


@dataclass(frozen=True)
class Setup:
    job: Job
    settings: HarnessSettings
    home: Path  # guanjia's
    mark: str
    sandboxed: bool

    @property
    def key(self) -> str:
        return self.settings.api_key.get_secret_value()


@dataclass(frozen=True)
class Harness:
    name: str
    program: str
    package: str
    login: str
    configure: Callable[[Setup], dict[str, str]]  # writes its files, and gives its variables
    arguments: tuple[str, ...] = ()
    meta: Json = field(default_factory=dict)  # for a new session
    asks: Words = ASKS_SOME
    sandbox: bool = False
    hears_reasons: bool = False  # a refusal can carry one, and the turn then goes on

    def find(self, settings: HarnessSettings) -> str:
        """The program's path. Raises Problem with the remedy."""
        if settings.base_url and not settings.model:
            raise Problem(NO_MODEL.format(name=self.name))
        program = str(expanded(settings.program or self.program))
        if not (found := shutil.which(program)):
            raise Problem(MISSING.format(program=program, package=self.package, name=self.name))
        return found

    def environment(self, setup: Setup) -> dict[str, str]:
        given = self.configure(setup) | dict.fromkeys(PROXIES, setup.settings.proxy)
        own = {name: value for name, value in given.items() if value}
        basics = processes.environment((*processes.BASICS, *processes.NETWORK))
        return basics | own | {processes.MARKER: setup.mark}


async def can_sandbox() -> bool:
    """On Linux grok needs bubblewrap, and refuses to start where that does not work."""
    if sys.platform == "darwin":
        return True
    argv = ["bwrap", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    try:
        return not (await processes.run(argv, cwd=Path("/"), timeout_seconds=20)).code
    except OSError:
        return False


def _grok(setup: Setup) -> dict[str, str]:
    home, settings, login = (
        setup.job.state / "grok",
        setup.settings,
        Path.home() / ".grok/auth.json",
    )
    config: dict[str, Json] = {
        "cli": {"auto_update": False},
        "features": dict.fromkeys(
            ("telemetry", "feedback", "remote_fetch", "managed_config"), False
        ),
        "permission": {"ask": ["*"]},
        "shell_environment_policy": {"inherit": "core", "ignore_default_excludes": False},
        # grok's commands leave its process group, so this is how they are found after a crash.
        "shell_environment_policy.set": {processes.MARKER: setup.mark},
        "toolset.bash": {"auto_background_on_timeout": False},
    }
    env = {f"GROK_{name}": "0" for name in GROK_OFF} | {
        "GROK_HOME": str(home),
        "GROK_FOLDER_TRUST": "1",  # the check is on, so a repository's own settings are inert
        "GROK_SANDBOX": "job" if setup.sandboxed else "off",
        "GROK_EXTRA_CA_BUNDLE": os.environ.get("GROK_EXTRA_CA_BUNDLE", ""),
    }
    if url := settings.base_url:
        config["models"] = {"default": "own"}
        config["model.own"] = {"model": settings.model, "base_url": url, "env_key": "MODEL_KEY"}
        env |= {"GROK_CLI_CHAT_PROXY_BASE_URL": url, "GROK_XAI_API_BASE_URL": url}
        env["MODEL_KEY"] = setup.key or "none"
    else:
        config["models"] = {"default": settings.model} if settings.model else {}
        env |= {"XAI_API_KEY": setup.key} if setup.key else {"GROK_AUTH_PATH": str(login)}
    hidden = [setup.home, *(Path.home() / name for name in CREDENTIALS)]
    hidden += [] if "GROK_AUTH_PATH" in env else [login]
    deny = [str(path.resolve()) for path in hidden if path.exists()]  # grok would create the rest
    write_atomically(home / "config.toml", _toml(config))
    profile = {"extends": "workspace", "deny": deny}
    write_atomically(home / "sandbox.toml", _toml({"profiles.job": profile}))
    return env


def _opencode(setup: Setup) -> dict[str, str]:
    settings = setup.settings
    config: Json = {"permission": {"*": "ask"} | dict.fromkeys(OPENCODE_UNUSED_TOOLS, "deny")}
    config |= {"share": "disabled", "snapshot": False, "formatter": False, "lsp": False}
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in ("PROJECT_CONFIG", "AUTOUPDATE")}
    env["XDG_CONFIG_HOME"] = str(setup.job.state / "config")  # the user's own could allow more
    if settings.base_url:
        options = {"baseURL": settings.base_url, "apiKey": "{env:MODEL_KEY}"}
        own = {"npm": "@ai-sdk/openai-compatible", "models": {settings.model: {}}}
        config |= {
            "provider": {"own": own | {"options": options}},
            "model": f"own/{settings.model}",
        }
        env |= {"MODEL_KEY": setup.key or "none", "OPENCODE_DISABLE_MODELS_FETCH": "1"}
    elif settings.model:
        config["model"] = settings.model
    return env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _claude(setup: Setup) -> dict[str, str]:
    url, model = setup.settings.base_url, setup.settings.model
    return {"ANTHROPIC_API_KEY": setup.key, "ANTHROPIC_BASE_URL": url, "ANTHROPIC_MODEL": model}


def _codex(setup: Setup) -> dict[str, str]:
    model = setup.settings.model
    config = json.dumps({"model": model}) if model else ""
    url = setup.settings.base_url
    return {"OPENAI_API_KEY": setup.key, "OPENAI_BASE_URL": url, "CODEX_CONFIG": config}


def _toml(tables: dict[str, Json]) -> str:
    """JSON's strings, booleans and lists are TOML's too."""
    lines = []
    for name, table in tables.items():
        lines += [f"[{name}]"]
        lines += [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items()
        ]
    return "\n".join(lines) + "\n"


_PROFILE = {"name": "guanjia", "description": "A coding job", "disallowedTools": GROK_UNUSED_TOOLS}
HARNESSES = {
    harness.name: harness
    for harness in (
        Harness(
            "grok",
            "grok",
            "@xai-official/grok",
            "grok login --device-auth",
            _grok,
            ("agent", "--no-leader", "stdio"),
            {"yoloMode": False, "agentProfile": _PROFILE},
            ASKS_ALL,
            sandbox=True,
            hears_reasons=True,
        ),
        Harness(
            "opencode",
            "opencode",
            "opencode-ai",
            "opencode auth login",
            _opencode,
            ("acp",),
            asks=ASKS_ALL,
        ),
        Harness(
            "claude",
            "claude-agent-acp",
            "@agentclientprotocol/claude-agent-acp",
            "claude /login",
            _claude,
        ),
        Harness("codex", "codex-acp", "@agentclientprotocol/codex-acp", "codex login", _codex),
    )
}
