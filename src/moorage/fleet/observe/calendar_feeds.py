"""Fetches calendar feeds over HTTP."""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urljoin

import aiohttp
from yarl import URL

from moorage.kube.proxies import proxy_for
from moorage.kube.sessions import SOCKS_ERRORS, session_through
from moorage.model.calendars.feeds import MAX_FEED_BYTES, text_of
from moorage.model.core.errors import FieldError

K = TypeVar("K")
# Microsoft 365 serves a published calendar only to a User-Agent that has a browser's name in it.
_HEADERS = {"User-Agent": "Mozilla/5.0 (Linux) Chrome/139 Moorage", "Accept": "text/calendar, */*"}
_SECONDS = 20
_MOST_REDIRECTS = 5


async def fetch(address: str, is_allowed: Callable[[str], bool] = lambda host: True) -> bytes | str:
    """The calendar, or why there is none, in words that hold no part of the address."""
    try:
        async with asyncio.timeout(_SECONDS):
            for _ in range(_MOST_REDIRECTS + 1):
                url = URL(address)
                if url.scheme not in ("http", "https") or not is_allowed(url.host_port_subcomponent or ""):
                    return "its host, or one that it redirects to, is not among those that the controller may ask"
                async with (
                    session_through(proxy_for(url)) as session,
                    session.get(url, allow_redirects=False, headers=_HEADERS) as response,
                ):
                    if response.status in (301, 302, 303, 307, 308):
                        address = urljoin(address, response.headers.get("Location", ""))
                        continue
                    if response.status != 200:
                        return f"its server answered HTTP {response.status}"
                    feed = b""
                    while len(feed) <= MAX_FEED_BYTES and (chunk := await response.content.read(2**16)):
                        feed += chunk
                    text_of(feed)
                    return feed
    except FieldError as fault:
        return fault.cause
    except (aiohttp.ClientError, OSError, ValueError, *SOCKS_ERRORS):
        return "its server cannot be reached, or does not answer in time"
    return f"it passes the limit of {_MOST_REDIRECTS} redirects"


async def fetch_all(addresses: Mapping[K, str]) -> dict[K, bytes | str]:
    return dict(zip(addresses, await asyncio.gather(*map(fetch, addresses.values())), strict=True))
