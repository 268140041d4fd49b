"""Asks Prometheus the checks of the stages that are soaking."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable

import aiohttp
import msgspec
from yarl import URL

from moorage.delivery.rollouts.evidence import Answer, Query
from moorage.kube.proxies import proxy_for
from moorage.kube.sessions import SOCKS_ERRORS, session_through
from moorage.kube.tasks import in_batches, until
from moorage.model.core.objects import dig, dig_all

_SECONDS = 10
_IDLE_SECONDS = 3600
_MOST_BYTES = 2**20
# The values, or why there are none.
Ask = Callable[[str, str], Awaitable[list[float] | str]]


async def ask_prometheus(address: str, expression: str) -> list[float] | str:
    """It follows no redirect, and passes on nothing of an answer but its numbers."""
    try:
        url = (URL(address) / "api/v1/query").with_query(query=expression)
        async with (
            asyncio.timeout(_SECONDS),
            session_through(proxy_for(url)) as session,
            session.get(url, allow_redirects=False) as response,
        ):
            if response.status != 200:
                hint = ", as it does for a query that it cannot read" if response.status in (400, 422) else ""
                return f"Prometheus answered HTTP {response.status}{hint}"
            body = b""
            while len(body) <= _MOST_BYTES and (chunk := await response.content.read(2**16)):
                body += chunk
    except (aiohttp.ClientError, OSError, ValueError, *SOCKS_ERRORS):
        return "Prometheus cannot be reached, or does not answer in time"
    return _values(body)


def _values(body: bytes) -> list[float] | str:
    try:
        data = dig(msgspec.json.decode(body), "/data")
        pointer = {"vector": "/result/*/value/1", "scalar": "/result/1"}[dig(data, "/resultType")]
        values = [float(value) for value in dig_all(data, pointer)]
    except (KeyError, TypeError, ValueError, RecursionError, msgspec.DecodeError):
        return "the answer is not a number or an instant vector of under 1 MiB"
    if not values:
        return "the query gives no series"
    return "the query gives NaN" if any(map(math.isnan, values)) else values


class Checks:
    """`changed` hears when an answer would make a gate decide otherwise."""

    def __init__(
        self,
        now: Callable[[], float],
        changed: Callable[[], None],
        *,
        ask: Ask = ask_prometheus,
        is_allowed: Callable[[str], bool] = lambda host: True,
    ) -> None:
        self._now, self._changed, self._ask, self._is_allowed = now, changed, ask, is_allowed
        self.answers: dict[Query, Answer] = {}
        self._wanted: set[Query] = set()
        self._wake = asyncio.Event()

    def want(self, queries: Iterable[Query]) -> None:
        self._wanted = set(queries)
        self.answers = {query: answer for query, answer in self.answers.items() if query in self._wanted}
        if self._wanted - self.answers.keys():
            self._wake.set()

    def _due(self, query: Query) -> float:
        if (answer := self.answers.get(query)) is None:
            return 0
        soaked = answer.since + query.soak
        return min(answer.last + _SECONDS, soaked if soaked > answer.last else math.inf)

    async def run(self) -> None:
        while True:
            due = min(map(self._due, self._wanted), default=self._now() + _IDLE_SECONDS)
            await until(self._wake, max(0, due - self._now()))
            await in_batches(map(self._sample, [query for query in self._wanted if self._due(query) <= self._now()]))

    async def _sample(self, query: Query) -> None:
        found: list[float] | str = "its host is not among those that the controller may ask; see --check-host"
        if self._is_allowed((URL(query.url).host_port_subcomponent or "").lower()):
            found = await self._ask(query.url, query.expression)
        if query not in self._wanted:
            return
        now, earlier = int(self._now()), self.answers.get(query)
        trouble, violation = (found, "") if isinstance(found, str) else ("", _violation(query, found))
        is_alike = earlier is not None and bool(earlier.trouble) == bool(trouble)
        since = earlier.since if earlier and is_alike else now
        answer = self.answers[query] = Answer(since, now, trouble, (earlier and earlier.violation) or violation)
        if not (earlier and is_alike) or violation or answer.has_held(query.soak) != earlier.has_held(query.soak):
            self._changed()


def _violation(query: Query, values: list[float]) -> str:
    if query.most is not None and max(values) > query.most:
        return f"{max(values):g}, above its max of {query.most:g}"
    if query.least is not None and min(values) < query.least:
        return f"{min(values):g}, below its min of {query.least:g}"
    return ""
