"""Reads the hooks out of the Secret in which Helm records a release."""

import base64
import binascii
import zlib
from typing import NamedTuple

import msgspec

from moorage.model.core.errors import InputError, Problem
from moorage.model.core.objects import Manifest
from moorage.sources.documents import parse
from moorage.sources.identities import identify
from moorage.sources.yaml_reader import TextError

HELM_RELEASE = "helm.sh/release.v1"
_MOST_BYTES = 32 * 2**20
_MOST_HOOK_CHARACTERS = 2**20
_ANY_HEADER = 32 + zlib.MAX_WBITS


class _Hook(msgspec.Struct):
    manifest: str = ""


class _Release(msgspec.Struct):
    hooks: list[_Hook] | None = None


class _Metadata(msgspec.Struct):
    labels: dict[str, str] = {}


class _Secret(msgspec.Struct):
    metadata: _Metadata
    data: dict[str, bytes] = {}


class HelmRelease(NamedTuple):
    name: str
    version: int
    hooks: str
    status: str

    def hook_manifests(self, namespace: str) -> list[Manifest]:
        """Those in its own namespace, since whoever writes there can write this Secret. Raises InputError."""
        file = f"the Helm release {self.name}"
        if len(self.hooks) > _MOST_HOOK_CHARACTERS:
            raise InputError([Problem(file, 0, "", "its hooks pass the limit of 1 MiB", "Send it as a bundle.")])
        try:
            manifests, problems = identify([(document, namespace) for document in parse(self.hooks, file)])
        except TextError as error:
            raise InputError([Problem(file, error.line, "", error.cause, error.remedy)]) from None
        if problems:
            raise InputError(problems)
        return [manifest for manifest in manifests if manifest.ref.namespace == namespace]


def read_helm_release(raw: bytes) -> HelmRelease | None:
    """None for a Secret that is not as Helm writes it."""
    try:
        secret = msgspec.json.decode(raw, type=_Secret)
        text = zlib.decompressobj(_ANY_HEADER).decompress(base64.b64decode(secret.data["release"]), _MOST_BYTES)
        hooks, labels = msgspec.json.decode(text, type=_Release).hooks or (), secret.metadata.labels
        manifests = "\n---\n".join(hook.manifest for hook in hooks)
        return HelmRelease(labels["name"], int(labels["version"]), manifests, labels["status"])
    except (msgspec.DecodeError, KeyError, ValueError, binascii.Error, zlib.error, RecursionError):
        return None
