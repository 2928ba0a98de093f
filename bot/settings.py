"""Settings: defaults < config.json < .env in the home < the environment."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from approvals.settings import ApprovalSettings
from bot.api.settings import ApiSettings
from brain.checking import mistakes, read_json
from brain.claude.settings import ModelSettings
from brain.settings import Limits
from brain.values import Json
from brain.words import Problem, Words
from channels.feishu.settings import FeishuSettings
from channels.settings import ChatSettings
from channels.telegram.settings import TelegramSettings
from channels.voice.settings import VoiceSettings
from memory.settings import MemorySettings
from skills.budget.settings import BudgetSettings
from skills.delegate.settings import DelegateSettings
from skills.jobs.settings import JobSettings
from skills.mcp.settings import McpSettings
from skills.shell.settings import ShellSettings
from skills.web.settings import WebSettings

NOT_AN_OBJECT = Words("{path} must hold a JSON object.", "{path} 的内容必须是 JSON 对象。")
NOT_A_LIST = Words(
    '{why}. In the environment a list is JSON, such as ["a", "b"].',
    '{why}。环境变量里的列表要写成 JSON，例如 ["a", "b"]。',
)
NO_KEY = Words(
    "No model is set up. Set ANTHROPIC_API_KEY, or run `guanjia` in a terminal.",
    "还没有配置模型。请设置 ANTHROPIC_API_KEY，或在终端里运行 `guanjia`。",
)


class BadSettings(Problem):
    """Ends a command with exit status 2."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="GUANJIA_",
        env_nested_delimiter="__",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        dotenv_filtering="match_prefix",
        populate_by_name=True,
    )

    version: Literal[1] = 1
    api_key: SecretStr = Field(SecretStr(""), validation_alias="ANTHROPIC_API_KEY")
    base_url: str = Field("", validation_alias="ANTHROPIC_BASE_URL")
    timezone: ZoneInfo | None = None  # by default, the machine's
    language: Literal["auto", "en", "zh"] = "auto"
    model: ModelSettings = Field(default_factory=ModelSettings)
    turn: Limits = Field(default_factory=Limits)
    chats: ChatSettings = Field(default_factory=ChatSettings)
    telegram: TelegramSettings = Field(default_factory=TelegramSettings)
    feishu: FeishuSettings = Field(default_factory=FeishuSettings)
    approvals: ApprovalSettings = Field(default_factory=ApprovalSettings)
    shell: ShellSettings = Field(default_factory=ShellSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    memory: MemorySettings = Field(default_factory=MemorySettings)
    jobs: JobSettings = Field(default_factory=JobSettings)
    budget: BudgetSettings = Field(default_factory=BudgetSettings)
    delegate: DelegateSettings = Field(default_factory=DelegateSettings)
    mcp: McpSettings = Field(default_factory=McpSettings)
    voice: VoiceSettings = Field(default_factory=VoiceSettings)
    api: ApiSettings = Field(default_factory=ApiSettings)

    @classmethod
    def settings_customise_sources(cls, settings_cls: Any, *_: Any, **sources: Any) -> Any:
        # The file's values come in as arguments, and rank lowest.
        return sources["env_settings"], sources["dotenv_settings"], sources["init_settings"]

    @property
    def zone(self) -> ZoneInfo:
        from tzlocal import get_localzone

        return self.timezone or get_localzone()

    @property
    def has_model(self) -> bool:
        return bool(self.api_key or self.base_url or self.model.preset in ("ollama", "llama.cpp"))

    def secrets(self) -> list[str]:
        return list(_secrets(self))


def find_home() -> Path:
    home = Path(os.environ.get("GUANJIA_HOME") or "~/.guanjia").expanduser().resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.chmod(0o700)
    return home


def load_settings(home: Path, file: str = "config.json") -> Settings:
    path = home / file
    try:
        written: Json = read_json(path) if path.exists() else {}
        if not isinstance(written, dict):
            raise Problem(NOT_AN_OBJECT.format(path=path))
        return Settings(_env_file=home / ".env", **written)
    except ValidationError as error:
        raise BadSettings(mistakes(Settings, error, "settings")) from None
    except SettingsError as error:
        raise BadSettings(NOT_A_LIST.format(why=error)) from None
    except Problem as problem:
        raise BadSettings(problem.words) from None


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        for _, inner in value:
            yield from _secrets(inner)
