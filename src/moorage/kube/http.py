"""The transport over HTTP."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from yarl import URL

from moorage.kube.config import Access
from moorage.kube.credentials import Credentials, Proof
from moorage.kube.errors import ConfigError, UnreachableError
from moorage.kube.proxies import proxy_for
from moorage.kube.sessions import SOCKS_ERRORS, session_through
from moorage.kube.transport import ANY, Request, refusal

CONCURRENCY = 16
_MOST_TRIES = 10


class HttpTransport:
    """Each server has its own connections and its own limit, so a dead one holds up no other."""

    def __init__(self, access: Access, *, concurrency: int = CONCURRENCY) -> None:
        address = access.server.server
        try:
            self._base = URL(address if "://" in address else f"https://{address}").with_user(None)
        except ValueError:
            raise ConfigError(access.file, "the server's address is not a URL", "Correct it.") from None
        try:
            self._proxy = proxy_for(self._base, access.server.proxy_url)
        except ValueError:
            remedy = "Start proxy-url or HTTPS_PROXY with http://, https:// or socks5://."
            raise ConfigError(access.file, "the proxy's address is not valid", remedy) from None
        self._server_name = access.server.tls_server_name or None
        self._credentials = Credentials(access)
        self._turns = asyncio.Semaphore(concurrency)
        self._session: aiohttp.ClientSession | None = None

    def use(self, access: Access) -> None:
        """Other credentials and authorities for the same server, from the next request on."""
        self._credentials = Credentials(access)

    async def send(self, request: Request) -> bytes:
        async with self._turns, self._answer(request) as response:
            return await response.read()

    async def stream(self, request: Request) -> AsyncGenerator[bytes, None]:
        async with self._answer(request) as response:
            rest, is_text = b"", request.accept == ANY
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines if is_text else filter(None, lines):
                    yield line
            if rest and is_text:
                yield rest

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    @asynccontextmanager
    async def _answer(self, request: Request) -> AsyncIterator[aiohttp.ClientResponse]:
        proof, renewed, patience = await self._credentials.proof(), False, request.seconds
        try:
            for tries in range(1, _MOST_TRIES + 1):
                async with await self._ask(request, proof) as response:
                    if response.status < 300:
                        yield response
                        return
                    error = refusal(response.status, await response.read(), request)
                wait = _told_to_wait(response)
                if response.status == 401 and not renewed and tries < _MOST_TRIES:
                    proof, renewed = await self._credentials.proof(refused=proof), True
                elif wait is not None and (patience := patience - wait) >= 0 and tries < _MOST_TRIES:
                    await asyncio.sleep(wait)
                else:
                    raise error
        except TimeoutError:
            raise UnreachableError(f"no answer within {request.seconds:g}s") from None
        except SOCKS_ERRORS:
            raise UnreachableError(f"cannot connect to {self._base.host} through the SOCKS proxy") from None
        except aiohttp.ClientHttpProxyError as error:
            raise UnreachableError(f"the proxy answered HTTP {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error.__cause__, ssl.SSLCertVerificationError):
                raise UnreachableError(f"the certificate of {self._base.host} is not trusted") from None
            if isinstance(error, aiohttp.ClientConnectorError):
                raise UnreachableError(f"cannot connect to {error.host}:{error.port}") from None
            raise UnreachableError("the connection was lost") from None

    async def _ask(self, request: Request, proof: Proof) -> aiohttp.ClientResponse:
        if self._session is None:
            self._session = session_through(self._proxy, self._server_name)
        headers = [("Accept", request.accept), ("Content-Type", request.content_type), ("User-Agent", "moorage")]
        return await self._session.request(
            request.method,
            URL(str(self._base).rstrip("/") + request.path, encoded=True).with_query(request.query),
            data=request.body,
            # As in kubectl, credentials travel only over TLS.
            headers=[*headers, *proof.headers] if self._base.scheme == "https" else headers,
            ssl=proof.tls,
            server_hostname=self._server_name,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=request.seconds),
        )


def _told_to_wait(response: aiohttp.ClientResponse) -> float | None:
    header = response.headers.get("Retry-After", "")
    if header.isdecimal() and (response.status == 429 or response.status >= 500):
        return int(header[:6])
    return 1 if response.status == 429 else None
