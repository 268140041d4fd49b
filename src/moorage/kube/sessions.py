"""HTTP sessions that go through a proxy of any kind, or none."""

import asyncio
from ssl import SSLContext

import aiohttp
import aiohttp_socks
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from moorage.kube.proxies import SOCKS

SOCKS_ERRORS = (aiohttp_socks.ProxyError, aiohttp_socks.ProxyConnectionError, aiohttp_socks.ProxyTimeoutError)


def session_through(proxy: URL | None, server_name: str | None = None) -> aiohttp.ClientSession:
    """It keeps no cookies, and sends no credentials of its own accord, as from ~/.netrc."""
    if proxy and proxy.scheme in SOCKS:
        return aiohttp.ClientSession(connector=_Socks(proxy, server_name), cookie_jar=aiohttp.DummyCookieJar())
    connector = aiohttp.TCPConnector(limit=0)
    return aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar(), proxy=proxy)


class _Socks(aiohttp_socks.ProxyConnector):
    """The library ignores a request's server name, which a kubeconfig's tls-server-name sets."""

    def __init__(self, proxy: URL, server_name: str | None) -> None:
        host, port = proxy.host or "", proxy.explicit_port or 1080
        super().__init__(host, port, username=proxy.user, password=proxy.password, rdns=True, limit=0)
        self._server_name = server_name

    async def _connect_via_proxy(
        self, host: str, port: int, ssl: SSLContext | None = None, timeout: float | None = None
    ) -> tuple[asyncio.Transport, ResponseHandler]:
        transport, protocol = await super()._connect_via_proxy(host, port, None, timeout)
        if ssl:
            secured = await self._loop.start_tls(transport, protocol, ssl, server_hostname=self._server_name or host)
            if secured is None:
                raise ConnectionResetError
            protocol.connection_made(transport := secured)
        return transport, protocol
