"""Keeps the agent's way to the hub open: it renews the token, and follows the hub's certificate authorities.

The kubeconfig is only read. What comes of it is kept in a Secret on the member, for as long as the file gives the same.
"""

import asyncio
import base64
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import msgspec
from msgspec import Struct, structs

from moorage.fleet.pull.hub_namespace import HubNamespace
from moorage.fleet.pull.names import AGENT
from moorage.fleet.pull.troubles import Troubles
from moorage.kube.client import Client
from moorage.kube.config import Access
from moorage.kube.credentials import Credentials
from moorage.kube.discovery import SECRETS, Resource
from moorage.kube.transport import Request
from moorage.model.core.objects import HOME, Json, dig

ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
# A member can be cut off for this long, less a day, and still come back by itself. A hub may grant less.
LIFE_SECONDS = 30 * 86_400
_RENEWAL_SECONDS, _LOOKING_SECONDS = 86_400, 2
_CERTIFICATE = re.compile("-----BEGIN CERTIFICATE-----.+?-----END CERTIFICATE-----", re.DOTALL)
_KEY = "credential"


class _Claims(Struct):
    sub: str
    iat: int
    exp: int
    bound: Json = msgspec.field(default_factory=dict, name="kubernetes.io")


class _Kept(Struct, frozen=True):
    """Each part has the digest of what the kubeconfig gave when it was made."""

    token: str = ""
    token_from: str = ""
    trusted: tuple[str, ...] = ()
    published: tuple[str, ...] = ()
    trusted_from: str = ""


async def request_token(hub: Client, namespace: str, seconds: int) -> str:
    """Raises KubeError."""
    body = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": seconds}}
    request = Request("POST", ACCOUNTS.path(namespace, AGENT, "token"), body=msgspec.json.encode(body))
    return str(dig(msgspec.json.decode(await hub.transport.send(request)), "/status/token"))


def account_uid(access: Access) -> str:
    claims = _claims_of(access.user.token)
    return str(dig(claims.bound, "/serviceaccount/uid") or "") if claims else ""


class CredentialKeeper:
    """`given` reads the kubeconfig, and `use` hears of each new way to the hub."""

    def __init__(
        self,
        hub: HubNamespace,
        member: Client,
        *,
        given: Callable[[], Access],
        use: Callable[[Access], None],
        now: Callable[[], float],
    ) -> None:
        self._hub, self._member, self._given, self._use, self._now = hub, member, given, use, now
        self._name, self._troubles = f"{hub.name}.credential", Troubles()
        self._kept = self._stored = _Kept()
        self._used: Access | None = None

    async def load(self) -> None:
        """Once the member answers."""
        while not await self._troubles.attempt("read its stored credential", self._load()):
            await asyncio.sleep(_LOOKING_SECONDS)

    async def _load(self) -> None:
        if raw := await self._member.get(SECRETS, HOME, self._name):
            with suppress(ValueError):
                text = base64.b64decode(dig(msgspec.json.decode(raw), f"/data/{_KEY}") or "")
                self._kept = self._stored = msgspec.json.decode(text, type=_Kept)
        self._adapt()

    async def run(self) -> None:
        while True:
            await self._troubles.attempt("renew its token", self._renew())
            if self._kept != self._stored:
                await self._troubles.attempt("store its credential", self._save())
            await asyncio.sleep(_LOOKING_SECONDS)

    def _adapt(self) -> Access:
        """An authority that the hub has published, and no longer does, is no longer trusted."""
        given, kept = self._given(), self._kept
        authority = Credentials(given).authority().decode(errors="replace")
        if kept.token_from != _digest(given.user.token):
            kept = structs.replace(kept, token="", token_from=_digest(given.user.token))
        if kept.trusted_from != _digest(authority):
            kept = structs.replace(
                kept, trusted=_certificates(authority), published=(), trusted_from=_digest(authority)
            )
        if kept.trusted and (published := _certificates(self._hub.authorities())):
            trusted = tuple(sorted(set(kept.trusted).difference(kept.published).union(published)))
            kept = structs.replace(kept, trusted=trusted, published=published)
        bundle = base64.b64encode("\n".join(kept.trusted).encode()).decode()
        access = replace(
            given,
            server=structs.replace(given.server, certificate_authority_data=bundle),
            user=structs.replace(given.user, token=kept.token or given.user.token),
        )
        if access != self._used:
            self._use(access)
        self._kept, self._used = kept, access
        return access

    async def _renew(self) -> None:
        """Only the token that `moorage join` made, and its successors. Other credentials are their owner's to renew."""
        claims = _claims_of(self._adapt().user.token)
        if claims is None or claims.sub != f"system:serviceaccount:{self._hub.name}:{AGENT}":
            return
        if not self._kept.token or self._now() - claims.iat > min(_RENEWAL_SECONDS, (claims.exp - claims.iat) / 5):
            token = await request_token(self._hub.client, self._hub.name, LIFE_SECONDS)
            self._kept = structs.replace(self._kept, token=token)
            self._adapt()

    async def _save(self) -> None:
        kept, metadata = self._kept, {"namespace": HOME, "name": self._name}
        data = {_KEY: base64.b64encode(msgspec.json.encode(kept)).decode()}
        await self._member.impose(SECRETS, {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
        self._stored = kept


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _certificates(text: str) -> tuple[str, ...]:
    return tuple(sorted({found.replace("\r", "") for found in _CERTIFICATE.findall(text)}))


def _claims_of(token: str) -> _Claims | None:
    with suppress(ValueError, IndexError):
        return msgspec.json.decode(base64.urlsafe_b64decode(token.split(".")[1] + "=="), type=_Claims)
    return None
