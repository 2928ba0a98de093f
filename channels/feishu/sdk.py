"""Loads lark-oapi without the 10,000 generated modules that guanjia never calls."""

import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module, metadata, util
from threading import Lock
from types import ModuleType, SimpleNamespace
from typing import Any

import httpx

TESTED = "1.13."  # any other release is imported whole
TIMEOUT_SECONDS = 15

_importing = Lock()
_http: ContextVar[httpx.Client] = ContextVar("http")


@cache
def lark(name: str) -> Any:
    """A module of the SDK. This may block for a while."""
    with _importing:
        if "lark_oapi" not in sys.modules and metadata.version("lark-oapi").startswith(TESTED):
            _defer("lark_oapi")
            _defer("lark_oapi.ws")
        module: Any = import_module(f"lark_oapi.{name}")
    if hasattr(module, "requests"):
        # The SDK has no proxy setting: it obeys the environment, and keeps no connection open.
        module.requests = SimpleNamespace(request=_request, post=_post)
    return module


def _defer(name: str) -> None:
    """Register a package whose `__init__` runs only when somebody asks for a name in it."""
    spec = util.find_spec(name)
    assert spec
    package: ModuleType = util.module_from_spec(spec)

    def finish(attribute: str) -> Any:
        if attribute.startswith("_") and attribute != "__all__":  # only a look by `inspect`
            raise AttributeError(attribute)
        del vars(package)["__getattr__"]
        assert spec.loader
        spec.loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = finish
    sys.modules[name] = package


def http_client(proxy: str) -> httpx.Client:
    """With a transport of its own, a client ignores the proxies in the environment."""
    transport = httpx.HTTPTransport(verify=tls(), proxy=proxy or None)
    return httpx.Client(transport=transport, timeout=TIMEOUT_SECONDS)


@cache
def tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


@contextmanager
def through(client: httpx.Client) -> Iterator[None]:
    """Carry the SDK's calls in this thread on the client."""
    token = _http.set(client)
    try:
        yield
    finally:
        _http.reset(token)


def _request(
    method: str, url: str, headers: dict[str, str], data: Any, params: Any = None, **_: Any
) -> httpx.Response:
    content = data.read() if hasattr(data, "read") else data
    return _http.get().request(method, url, headers=headers, params=params, content=content)


def _post(url: str, **arguments: Any) -> httpx.Response:
    return _request("POST", url, **arguments)
