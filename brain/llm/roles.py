"""The everyday, strong and background models, each with its fallback if one is set."""

from collections.abc import Callable
from dataclasses import dataclass

from brain.llm.client import Endpoint, MessagesModel
from brain.llm.openai import ChatEndpoint
from brain.llm.settings import ModelSettings, Provider
from brain.model import Model, Overflow, Rejected, Reply, Request
from brain.storage import Blobs
from brain.words import Problem, Words

ROLES = ("everyday", "strong", "background")

UNNAMED = Words(
    "This provider has no default model. Name one in {section}.everyday.",
    "这家服务商没有默认模型，请在 {section}.everyday 里填写模型名。",
)
FELL_BACK = Words("The fallback model {model} is in use. {why}", "已改用备用模型 {model}。{why}")


@dataclass(frozen=True)
class WithFallback:
    first: MessagesModel
    second: MessagesModel
    warn: Callable[[Words], None]

    @property
    def name(self) -> str:
        return self.first.name

    async def reply(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        try:
            return await self.first.reply(request, on_text)
        except Overflow, Rejected:  # the loop can mend these
            raise
        except Problem as problem:
            self.warn(FELL_BACK.format(model=self.second.name, why=problem.words))
        return await self.second.reply(request, on_text)


class Models(dict[str, Model]):
    """The models by role."""

    def __init__(self, endpoints: list[Endpoint], models: dict[str, Model]) -> None:
        super().__init__(models)
        self._endpoints = endpoints

    async def warm(self) -> None:
        """Load the SDK in a thread, so that the first message need not wait for it."""
        await self._endpoints[0].client()

    async def close(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.close()


def models(
    settings: ModelSettings,
    api_key: str,
    base_url: str,
    blobs: Blobs,
    warn: Callable[[Words], None] = lambda _: None,
) -> Models:
    """Raises Problem if an address or key is malformed, or no model is named.

    The given key goes only to the given address: never to a provider with one of its own.
    """
    if settings.api == "openai" or settings.base_url:
        first = _roles(settings, _endpoint(settings, "model"), "model", blobs)
    else:
        key = settings.api_key.get_secret_value() or api_key
        first = _roles(settings, Endpoint(settings, key, _tidy(base_url), ""), "model", blobs)
    if not (fallback := settings.fallback):
        return Models([first["everyday"].endpoint], {**first})
    second = _roles(fallback, _endpoint(fallback, "model.fallback"), "model.fallback", blobs)
    both: dict[str, Model] = {role: WithFallback(first[role], second[role], warn) for role in ROLES}
    return Models([first["everyday"].endpoint, second["everyday"].endpoint], both)


def _endpoint(provider: Provider, section: str) -> Endpoint:
    kind = ChatEndpoint if provider.api == "openai" else Endpoint
    return kind(provider, provider.api_key.get_secret_value(), _tidy(provider.base_url), section)


def _roles(
    provider: Provider, endpoint: Endpoint, section: str, blobs: Blobs
) -> dict[str, MessagesModel]:
    if not (everyday := provider.everyday or endpoint.preset.everyday):
        raise Problem(UNNAMED.format(section=section))
    names = {r: getattr(provider, r) or getattr(endpoint.preset, r) or everyday for r in ROLES}
    return {role: MessagesModel(name, role, endpoint, blobs) for role, name in names.items()}


def _tidy(url: str) -> str:
    return url.strip().rstrip("/")
