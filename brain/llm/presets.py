"""What is known about each provider of the Messages API: address, models and prices."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from brain.llm.settings import PresetName, Price, Provider
from brain.model import Usage
from brain.values import Json


@dataclass(frozen=True)
class Preset:
    urls: tuple[str, ...]  # the first is the default
    everyday: str = ""  # none where the owner must name it
    strong: str = ""  # by default, the everyday model
    background: str = ""
    wants_thinking: bool = False  # refuses a tool call that comes back without a thinking block


CLAUDE = Preset(
    ("https://api.anthropic.com",), "claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-5-5"
)
OPENAI = Preset(("https://api.openai.com/v1",))
PRESETS: dict[PresetName, Preset] = {
    "claude": CLAUDE,
    "deepseek": Preset(
        ("https://api.deepseek.com/anthropic",),
        "deepseek-flash",
        "deepseek-v4-pro",
        wants_thinking=True,
    ),
    "kimi": Preset(
        ("https://api.moonshot.cn/anthropic", "https://api.moonshot.ai/anthropic"),
        "kimi-k3",
        wants_thinking=True,
    ),
    "glm": Preset(("https://open.bigmodel.cn/api/anthropic", "https://api.z.ai/api/anthropic")),
    "minimax": Preset(
        ("https://api.minimaxi.com/anthropic", "https://api.minimax.io/anthropic"), "MiniMax-M3"
    ),
    "qwen": Preset(("https://dashscope.aliyuncs.com/apps/anthropic",)),
    "ollama": Preset(("http://localhost:11434", "http://127.0.0.1:11434")),
    "llama.cpp": Preset(("http://localhost:8080", "http://127.0.0.1:8080")),
}

# Input, output and cache read, in US dollars for a million tokens.
PRICES = {
    "claude-sonnet-5-6": (2, 10, 0.10),
    "claude-sonnet-5-5": (2, 10, 0.10),
    "claude-opus-5-6": (4, 20, 0.20),
    "claude-opus-5-5": (4, 20, 0.20),
    "claude-fable-5-2": (8, 40, 0.20),
    "claude-haiku-5-5": (0.10, 0.50, 0.01),
}
LONG_PROMPT = 100_000
LONG_PROMPT_FACTORS = {"claude-haiku-5-5": 5}
WRITE_FACTORS = {"5m": 1.25, "1h": 2.0}


def preset_for(settings: Provider, base_url: str) -> Preset:
    """An address that is not known is taken for a gateway to Claude."""
    if settings.api == "openai":
        return OPENAI
    if settings.preset:
        return PRESETS[settings.preset]
    host = urlsplit(base_url.lower()).netloc
    known = (p for p in PRESETS.values() for url in p.urls if urlsplit(url).netloc == host)
    return next(known, CLAUDE)


def usage_of(model: str, counts: Json, settings: Provider, claude: bool) -> Usage:
    """Price the provider's token counts. Claude's list prices hold for Claude alone."""
    usage = Usage(
        model=model,
        input=counts.get("input_tokens", 0),
        cache_read=counts.get("cache_read_input_tokens", 0),
        cache_write=counts.get("cache_creation_input_tokens", 0),
        output=counts.get("output_tokens", 0),
    )
    if own := _own_price(settings.prices, model):
        read = own.input if own.cache_read is None else own.cache_read
        prices, factor = (own.input, own.output, read), 1
    elif claude and model in PRICES:
        prices = PRICES[model]
        factor = LONG_PROMPT_FACTORS.get(model, 1) if usage.prompt > LONG_PROMPT else 1
    else:
        return usage
    # Every breakpoint of a request has the same lifetime. Only Claude charges extra for writing.
    written = usage.cache_write * (WRITE_FACTORS[settings.cache_lifetime] if claude else 1)
    tokens = usage.input + written, usage.output, usage.cache_read
    usd = factor * sum(n * price for n, price in zip(tokens, prices, strict=True)) / 1e6
    return usage.model_copy(update={"usd": usd})


def _own_price(prices: Mapping[str, Price], model: str) -> Price | None:
    # Names that come from environment variables arrive in lower case.
    return next((price for name, price in prices.items() if name.lower() == model.lower()), None)
