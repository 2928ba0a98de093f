"""A web site, a resolver that knows only this machine, and proxies that lead only to the site."""

import asyncio
import socket

from aiohttp import web

from tests.standins.base import Server

PUBLIC = "127.0.0.1"  # passes for public where the settings call it a fake-IP range
PRIVATE = "::ffff:127.0.0.1"  # the same server, spelt so that it lies outside that range


class Site(Server):
    """Answers under any host name. A page is HTML, the arguments of a Response, or a handler."""

    def __init__(self):
        super().__init__()
        self.pages = {}
        self.requests = []
        self.app.router.add_route("*", "/{path:.*}", self._answer)

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def at(self, host, path="/"):
        return f"http://{host}:{self.port}{path}"

    def redirect(self, path, to):
        self.pages[path] = {"status": 302, "headers": {"Location": to}}

    async def _answer(self, request):
        self.requests.append(request)
        page = self.pages.get(request.path, {"status": 404, "text": "no such page"})
        if isinstance(page, str):
            return web.Response(text=page, content_type="text/html")
        return await page(request) if callable(page) else web.Response(**page)


class Resolver:
    """Every name is PUBLIC, unless `answers` has a list of answers to give in turn."""

    def __init__(self):
        self.answers = {}
        self.asked = []

    async def __call__(self, host):
        self.asked.append(host)
        answers = self.answers.get(host, [[PUBLIC]])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        if isinstance(answer, int):
            raise socket.gaierror(answer, "lookup failed")
        assert set(answer) <= {PUBLIC, PRIVATE}
        return answer


async def socks_proxy(site, names):
    """A SOCKS5 server that notes each name asked for, and always connects to the site."""

    async def serve(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        request = await reader.readexactly(5)
        names.append((await reader.readexactly(request[4] + 2))[:-2].decode())
        writer.write(b"\5\0\0\1" + bytes(6))
        answer, onward = await asyncio.open_connection("127.0.0.1", site.port)
        onward.write((await reader.readuntil(b"\r\n\r\n"))[:-2] + b"Connection: close\r\n\r\n")
        writer.write(await answer.read())
        onward.close()
        writer.close()

    return await asyncio.start_server(serve, "127.0.0.1", 0)


def closed_port():
    """A loopback port that was ours a moment ago."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
