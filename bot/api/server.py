"""Puts the app together, and serves it on the bot's own event loop."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from bot.api import access, household, memories, threads
from bot.api.common import Refused, refusal
from bot.api.guard import Guard
from bot.api.metrics import Metrics
from bot.api.streams import Streams
from bot.house import House
from brain.checking import WRONG
from brain.hub import Busy
from brain.storage import is_full
from brain.threads import NoThread
from brain.values import Json
from brain.words import Problem, Words
from skills.budget.ledger import Ledger

log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")

FULL = Words("The disk is full, so nothing was stored.", "磁盘已满，没有保存任何内容。")
BUG = Words("An internal error; the log has more.", "内部错误，详见日志。")


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the bot's


async def serve(house: House, token: str, listener: socket.socket) -> None:
    """Runs until it is cancelled."""
    streams, metrics = Streams(house.hub, house.secrets), Metrics(house.hub)
    app = _app(token, metrics)
    app.state.house, app.state.streams, app.state.ledger = house, streams, Ledger(house.home)
    names = {name.lower() for name in house.settings.api.names}
    guard = Guard(app, token, names, access.Tickets(token))
    quiet: Json = {"log_config": None, "access_log": False, "server_header": False}
    config = uvicorn.Config(guard, ws="none", lifespan="off", timeout_graceful_shutdown=1, **quiet)
    server = _Server(config)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms
    house.threads.watchers += [streams.watch, metrics.watch]
    access.announce(house.home, url := _url(*listener.getsockname()[:2]))
    log.info("the API listens at %s", url)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        streams.close()
        await asyncio.wait([serving])


def _app(token: str, metrics: Metrics) -> FastAPI:
    app = FastAPI(title="guanjia", openapi_url="/v1/openapi.json", docs_url=None, redoc_url=None)
    for kind in Problem, HTTPException, RequestValidationError, Exception:
        app.add_exception_handler(kind, _refuse)
    for router in threads.router, household.router, memories.router:
        app.include_router(router, prefix="/v1")
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/health")
    async def health() -> Json:
        return {"ok": True}

    @app.get("/metrics")
    async def prometheus() -> Response:
        return Response(metrics.text(), media_type="text/plain; version=0.0.4")

    @app.post("/v1/login")
    async def login() -> Json:
        """Takes a ticket from `guanjia console` in the token's place."""
        return {"token": token}

    return app


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal(*_cause(error), request.headers)


def _cause(error: Exception) -> tuple[int, Words]:
    match error:
        case Refused():
            return error.status, error.words
        case NoThread():
            return 404, error.words
        case Busy():
            return 429, error.words
        case Problem():
            return 409, error.words
        case HTTPException():
            return error.status_code, Words(error.detail, error.detail)
        case RequestValidationError():
            first = error.errors()[0]
            return 422, WRONG.format(key=".".join(map(str, first["loc"])), why=first["msg"])
    return (507, FULL) if is_full(error) else (500, BUG)


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
