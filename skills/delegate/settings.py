"""The `delegate` section of the settings."""

from pathlib import Path

from pydantic import Field, SecretStr

from brain.values import Section


class HarnessSettings(Section):
    program: str = ""  # by default, its usual name on the PATH
    api_key: SecretStr = SecretStr("")  # without one, the harness's own login is used
    base_url: str = ""
    model: str = ""
    proxy: str = ""


class DelegateSettings(Section):
    wait_seconds: float = Field(default=120, ge=0)  # then the work goes on in the background
    silence_seconds: float = Field(default=1800, gt=0)  # between two actions of a harness
    folder: Path | None = None  # for worktrees; by default beside the home
    grok: HarnessSettings = Field(default_factory=HarnessSettings)
    opencode: HarnessSettings = Field(default_factory=HarnessSettings)
    claude: HarnessSettings = Field(default_factory=HarnessSettings)
    codex: HarnessSettings = Field(default_factory=HarnessSettings)
