"""The `model` section of the settings."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, SecretStr

from brain.values import Section

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
PresetName = Literal["claude", "deepseek", "kimi", "glm", "minimax", "qwen", "ollama", "llama.cpp"]


class Price(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None  # by default, as input


class Provider(Section):
    api: Annotated[Literal["anthropic", "openai"], AnyCase] = "anthropic"
    base_url: str = ""  # these two take the place of ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY
    api_key: SecretStr = SecretStr("")
    preset: Annotated[PresetName | None, AnyCase] = None  # by default, told from the base URL
    everyday: str = ""  # model names; by default, the preset's
    strong: str = ""
    background: str = ""
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"] | None, AnyCase] = None
    max_tokens: int = Field(default=32_000, ge=1)
    cache_lifetime: Annotated[Literal["5m", "1h"], AnyCase] = "1h"
    prices: dict[str, Price] = Field(default_factory=dict)  # by model name
    proxy: str = Field(default="", pattern=r"^((?i:https?|socks5h?)://\S+)?$")
    idle_seconds: float = Field(default=120, gt=0)
    attempts: int = Field(default=6, ge=1, le=20)
    retry_seconds: float = Field(default=0.5, ge=0)  # the first wait; each later one doubles


class ModelSettings(Provider):
    context_budget: int = Field(default=64_000, ge=2_000)
    fallback: Provider | None = None  # asked only when the first provider has failed
