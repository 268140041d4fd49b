"""Authenticates, authorizes and rate-limits the callers of the HTTP server."""

import asyncio
import hashlib
from typing import Any, NamedTuple

import msgspec
from cachetools import TTLCache

from moorage.hub.scheduling.placement_service import RefusedError
from moorage.kube.client import Client
from moorage.kube.discovery import Resource
from moorage.model.core.objects import GROUP, Json

REQUESTS_PER_SECOND = 500
# Every unknown token costs the hub a request, so they share a smaller allowance.
_REVIEWS_PER_SECOND = 50
_MOST_REMEMBERED = 100_000
_REMEMBERED_SECONDS = 30
_TOKENS = Resource("authentication.k8s.io/v1", "TokenReview", "tokenreviews", namespaced=False)
_ACCESS = Resource("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False)


class Action(NamedTuple):
    verb: str
    resource: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""


class Callers:
    def __init__(self, hub: Client) -> None:
        self._hub, self._clock = hub, asyncio.get_running_loop().time
        self._answers = TTLCache[object, asyncio.Task[Json]](_MOST_REMEMBERED, _REMEMBERED_SECONDS, self._clock)
        self._allowances = TTLCache[str, tuple[float, float]](_MOST_REMEMBERED, _REMEMBERED_SECONDS, self._clock)
        self._accepted = TTLCache[bytes, str](_MOST_REMEMBERED, 2 * _REMEMBERED_SECONDS, self._clock)

    async def identify(self, authorization: str) -> Json:
        """Raises RefusedError or KubeError."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not token.strip() or not token.isascii():
            raise RefusedError(401, "send a bearer token that the hub accepts")
        digest = hashlib.sha256(token.encode()).digest()
        # A token that was accepted before pays for its own review, so that unknown ones cannot lock it out.
        status = await self._review(digest, _TOKENS, {"token": token.strip()}, self._accepted.get(digest, ""))
        if not status.get("authenticated"):
            self._accepted.pop(digest, None)
            has_expired = "expired" in str(status.get("error"))
            raise RefusedError(401, "the hub does not accept this token" + (": it has expired" if has_expired else ""))
        user: Json = status["user"]
        self._accepted[digest] = f"reviews of {user['username']}"
        self._spend(user["username"], REQUESTS_PER_SECOND)
        return user

    async def authorize(self, user: Json, action: Action) -> None:
        known: Json = {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        spec: Json = {"user": user["username"], **known, "resourceAttributes": {"group": GROUP, **action._asdict()}}
        if not (await self._review(repr(spec), _ACCESS, spec, f"reviews of {user['username']}")).get("allowed"):
            where = f" in {action.namespace}" if action.namespace else ""
            raise RefusedError(403, f"{user['username']} may not {action.verb} {action.resource}.{GROUP}{where}")

    async def _review(self, key: object, resource: Resource, spec: Json, payer: str) -> Json:
        task = self._answers.get(key)
        if task is None or (task.done() and task.exception()):
            self._spend(payer, REQUESTS_PER_SECOND if payer else _REVIEWS_PER_SECOND)
            task = self._answers[key] = asyncio.create_task(self._ask(resource, spec))
        return await asyncio.shield(task)

    async def _ask(self, resource: Resource, spec: Json) -> Json:
        answer: Any = msgspec.json.decode(await self._hub.create(resource, {"spec": spec}))
        return dict(answer.get("status") or {})

    def _spend(self, payer: str, rate: int) -> None:
        now = self._clock()
        left, then = self._allowances.get(payer, (rate, now))
        if (left := min(rate, left + (now - then) * rate)) < 1:
            raise RefusedError(429, f"this passes the limit of {rate} requests a second")
        self._allowances[payer] = left - 1, now
