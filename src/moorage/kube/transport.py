"""Requests as bytes. Every one has a deadline, since a frozen server keeps its connections open and says nothing."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any, NamedTuple, Protocol

import msgspec

from moorage.kube.errors import ApiError

JSON, ANY = "application/json", "*/*"
DEADLINE_SECONDS = 30.0


class Request(NamedTuple):
    method: str
    path: str
    query: Mapping[str, str] = {}
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    seconds: float = DEADLINE_SECONDS


class Transport(Protocol):
    """Both ways of asking raise KubeError."""

    async def send(self, request: Request) -> bytes: ...

    def stream(self, request: Request) -> AsyncGenerator[bytes, None]:
        """The lines of a long answer."""

    async def close(self) -> None: ...


def refusal(status: int, answer: bytes, request: Request) -> ApiError:
    try:
        told: Any = msgspec.json.decode(answer, type=dict)
    except msgspec.DecodeError:
        told = {}
    reason, message = str(told.get("reason") or "refused"), str(told.get("message") or "")
    if reason == "NotFound" and told.get("details") == {}:
        reason = "NotServed"  # It names no object: the path is unknown, as that of a version is after an upgrade.
    if request.body and "/secrets" in request.path and " cannot " not in message.partition("resource")[0]:
        # The server quotes values that it rejects. RBAC's refusal is the one message known to hold none.
        causes = (told.get("details") or {}).get("causes") or ()
        fields = ", ".join(str(cause["field"]) for cause in causes if cause.get("field"))
        message = f"{reason} (HTTP {status}) {fields}".rstrip() + "; the server's words are left out for a Secret"
    return ApiError(status, reason, message[:1000])
