"""Which credentials a Shard or ShardPool on a hub may use.

Its author chooses where they are sent, so only those that were set aside for shards will do.
"""

import base64
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from yarl import URL

from moorage.fleet.shards.load_sources import origin_of
from moorage.hub.cache.entries import Entry
from moorage.kube.config import Access, Server, User
from moorage.kube.errors import KubeError
from moorage.model.api.connections import Connection, SecretRef
from moorage.model.api.loads import WebSource
from moorage.model.core.objects import HOME, Ref

LABEL = "moorage.dev/shard-credentials"
_FLAG = "--shard-credentials-dir"


class ShardCredentials:
    """Each method raises KubeError, with the remedy."""

    def __init__(
        self, find: Callable[[Ref], Entry | None], access_to: Callable[[Connection], Access], folder: Path | None
    ) -> None:
        self._find, self._access_to, self._folder = find, access_to, folder

    def access_to(self, connection: Connection) -> Access:
        """A kubeconfig names its own server, so it needs no list of hosts."""
        if connection.secret_ref:
            self._secret(connection.secret_ref)
        return self._access_to(connection)

    def check_address(self, connection: Connection, address: str) -> None:
        """Before a connection's credentials go to another server than its own."""
        if not connection.secret_ref:
            raise KubeError(
                "the controller sends its own credentials to no shard."
                ' Give the connection a secretRef, and list the shards in that Secret\'s key "hosts"'
            )
        self._secret_for(connection.secret_ref, address)

    def web_access(self, source: WebSource) -> Access:
        if source.token:
            raise KubeError(
                "a token is not taken from a Shard on a hub. Put it in a Secret, and name that in secretRef"
            )
        address = origin_of(source.url)
        if source.secret_ref:
            data = self._secret_for(source.secret_ref, address)
            token, authority, cert, key = (data.get(name, b"") for name in ("token", "ca.crt", "tls.crt", "tls.key"))
        else:
            token, authority, cert, key = map(
                self._file, (source.token_file, source.tls.ca, source.tls.cert, source.tls.key)
            )
        user = User(
            token=token.decode(errors="replace").strip(),
            client_certificate_data=_base64(cert),
            client_key_data=_base64(key),
        )
        return Access("its load", Server(address, certificate_authority_data=_base64(authority)), user)

    def _secret(self, named: SecretRef) -> dict[str, bytes]:
        # Tenants can label their own Secrets, but write none here.
        found = self._find(Ref(HOME, named.name, "Secret", "")) if named.namespace == HOME else None
        if not found or found.manifest.labels.get(LABEL) != "true":
            remedy = f"Make it in {HOME}, with the label {LABEL}=true"
            raise KubeError(f"{named.namespace}/{named.name} is not a Secret for shards. {remedy}")
        return {key: base64.b64decode(value) for key, value in (found.manifest.body.get("data") or {}).items()}

    def _secret_for(self, named: SecretRef, address: str) -> dict[str, bytes]:
        data = self._secret(named)
        if not lists_host(data.get("hosts", b"").decode(errors="replace"), address):
            raise KubeError(f'the Secret {HOME}/{named.name} is not for this shard. Add its host to the key "hosts"')
        return data

    def _file(self, name: str) -> bytes:
        """The content and not the path, lest a link be changed between the check and the reading."""
        if not name:
            return b""
        if self._folder is None:
            raise KubeError(f"the controller reads no files for Shards. Use secretRef, or start it with {_FLAG}")
        with suppress(OSError, ValueError):
            path = Path(os.path.realpath(self._folder / name, strict=True))
            if path.is_relative_to(self._folder.resolve()) and path.is_file():
                return path.read_bytes()
        raise KubeError(f'"{name}" is not a file in the controller\'s {_FLAG}. Put it there, or use secretRef')


def lists_host(hosts: str, address: str) -> bool:
    """An entry is a host or *.domain, and may have a port."""
    return any(_is_match(entry, address) for entry in hosts.replace(",", " ").split())


def _is_match(entry: str, address: str) -> bool:
    try:
        url, listed = URL(address), URL("//" + entry.removeprefix("*."))
        if not (url.host and listed.host) or listed.explicit_port not in (None, url.port):
            return False
    except ValueError:
        return False
    return url.host.endswith(f".{listed.host}") if entry.startswith("*.") else url.host == listed.host


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
