"""A kubeconfig's user and cluster as request headers and a TLS context, kept fresh."""

import asyncio
import base64
import ssl
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from moorage.kube.config import Access
from moorage.kube.errors import ConfigError
from moorage.kube.exec_plugins import Issued, issue

# Files are rotated in place, as a pod's token is.
_REREAD_SECONDS = 60


class Proof(NamedTuple):
    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext
    expires: float
    issued: Issued | None


class Credentials:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._proof: Proof | None = None
        self._tls: tuple[tuple[bytes, ...], ssl.SSLContext] | None = None
        self._lock = asyncio.Lock()

    async def proof(self, *, refused: Proof | None = None) -> Proof:
        """Many requests that were refused with one proof renew it once."""
        async with self._lock:
            if self._proof is None or self._proof is refused or time.time() >= self._proof.expires:
                self._proof = await self._renew(refused.issued if refused else None)
            return self._proof

    async def _renew(self, refused: Issued | None) -> Proof:
        user = self._access.user
        token = self._bytes("", user.token_file).decode(errors="replace").strip() or user.token
        certificate = self._bytes(user.client_certificate_data, user.client_certificate)
        key = self._bytes(user.client_key_data, user.client_key)
        expires, issued = time.time() + _REREAD_SECONDS, None
        if user.exec and not (token or certificate):
            cluster = self._cluster() if user.exec.wants_cluster else {}
            issued = await issue(user.exec, cluster, self._access.file, refused=refused)
            token, expires = issued.token, issued.expires
            certificate, key = issued.client_certificate_data.encode(), issued.client_key_data.encode()
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(
                self._access.file, "the token holds a line break or another odd character", "Copy it again."
            )
        basic = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        headers = [
            ("Authorization", f"Bearer {token}" if token else f"Basic {basic}" if user.username else ""),
            ("Impersonate-User", user.acts_as),
            ("Impersonate-Uid", user.as_uid),
            *(("Impersonate-Group", group) for group in user.as_groups),
        ]
        sent = tuple(header for header in headers if header[1])
        return Proof(sent, self._context(certificate, key), expires, issued)

    def _bytes(self, data: str, path: str) -> bytes:
        try:
            return base64.b64decode(data) if data else Path(path).read_bytes() if path else b""
        except OSError as error:
            cause = f"cannot read {path}: {(error.strerror or '').lower()}"
            raise ConfigError(self._access.file, cause, "Check the path.") from None
        except ValueError:
            raise ConfigError(self._access.file, "a certificate or key is not base64", "Copy it again.") from None

    def authority(self) -> bytes:
        server = self._access.server
        return self._bytes(server.certificate_authority_data, server.certificate_authority)

    def _context(self, certificate: bytes, key: bytes) -> ssl.SSLContext:
        """The same context for the same material, since open connections belong to it."""
        material = (self.authority(), certificate, key)
        if self._tls is None or self._tls[0] != material:
            try:
                self._tls = material, tls_context(*material, verify=not self._access.server.is_unverified)
            except (ssl.SSLError, ValueError):
                raise ConfigError(
                    self._access.file, "a certificate or key is not valid PEM", "Copy it again."
                ) from None
        return self._tls[1]

    def _cluster(self) -> dict[str, object]:
        """As an exec plugin is told of it."""
        server = self._access.server
        settings = (
            e.get("extension") for e in server.extensions if e.get("name") == "client.authentication.k8s.io/exec"
        )
        cluster = {
            "server": server.server,
            "certificate-authority-data": base64.b64encode(self.authority()).decode(),
            "insecure-skip-tls-verify": server.is_unverified,
            "tls-server-name": server.tls_server_name,
            "proxy-url": server.proxy_url,
            "config": next(settings, None),
        }
        return {key: value for key, value in cluster.items() if value}


def tls_context(authority: bytes, certificate: bytes, key: bytes, *, verify: bool = True) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, a trusted certificate ends the chain, whether or not it is a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
    else:
        context.load_default_certs()
    if certificate:
        with tempfile.TemporaryDirectory() as folder:  # The ssl module takes a key only from a file.
            chain = Path(folder, "client.pem")
            chain.write_bytes(certificate + b"\n" + key)
            context.load_cert_chain(chain, password=b"")
    return context
