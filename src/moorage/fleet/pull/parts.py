"""A document that is stored in Secrets or ConfigMaps, in parts if it is large, and that changes whole.

A document is named sections of JSON. Each is compressed and cut into chunks, which are keyed by their digests. The
head object holds the index and the small chunks; each large one has a part to itself. The head is written last, and no
part that the stored head names is overwritten, so a reader finds the old document or the new one.
"""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from typing import NamedTuple, TypeVar

import msgspec

from moorage.fleet.pull.names import MEMBER, part_name
from moorage.kube.client import Client, Version
from moorage.kube.discovery import SECRETS, Resource
from moorage.kube.errors import KubeError
from moorage.kube.informer import Informer
from moorage.model.core.objects import Json, Ref

T = TypeVar("T")
FORMAT = 1
_INDEX = "index"
_CHUNK_BYTES, _INLINE_BYTES = 768 * 2**10, 24 * 2**10
_SECTION_BYTES, _MOST_SECTIONS = 256 * 2**10, 8
# Base64 by key, as the API has it.
Data = Mapping[str, str]
# A section, compressed: its chunks in base64, each with its digest.
Packed = tuple[tuple[str, str], ...]


class UnreadableError(KubeError):
    pass


class Stored(NamedTuple):
    version: str
    data: Data
    # A ConfigMap's other keys.
    text: Mapping[str, str] = {}


class _Index(msgspec.Struct):
    format: int
    sections: dict[str, tuple[str, ...]] = {}


def data_of(body: Json) -> Data:
    return body.get("data" if body.get("kind") == SECRETS.kind else "binaryData") or {}


def packed(text: bytes) -> Packed:
    whole = zlib.compress(text)
    chunks = (whole[at : at + _CHUNK_BYTES] for at in range(0, len(whole), _CHUNK_BYTES))
    return tuple((hashlib.sha256(chunk).hexdigest()[:32], base64.b64encode(chunk).decode()) for chunk in chunks)


class Sections:
    """Spreads the entries for many objects over sections, so that a change to one rewrites few bytes."""

    def __init__(self, stem: str) -> None:
        self._stem, self._packed = stem, dict[int, Packed]()

    def of(self, entries: Iterable[tuple[Ref, bytes]]) -> dict[str, Packed]:
        pairs = sorted(entries)
        needed = sum(len(text) for _, text in pairs) // _SECTION_BYTES
        groups: list[list[bytes]] = [[] for _ in range(min(2 ** needed.bit_length(), _MOST_SECTIONS))]
        for ref, text in pairs:
            groups[zlib.crc32("/".join(ref).encode()) % len(groups)].append(text)
        texts = [b"[" + b",".join(group) + b"]" for group in groups]
        self._packed = {hash(text): self._packed.get(hash(text)) or packed(text) for text in texts}
        return {f"{self._stem}{number}": self._packed[hash(text)] for number, text in enumerate(texts)}


class Document(dict[str, Packed]):
    # How much JSON has been unpacked from it.
    bytes_read = 0

    def starting(self, stem: str) -> list[str]:
        return [name for name in self if name.startswith(stem)]

    def text(self, section: str, most: int = 2**30) -> bytes:
        """Raises UnreadableError."""
        try:
            inflater = zlib.decompressobj()
            text = inflater.decompress(b"".join(base64.b64decode(chunk) for _, chunk in self[section]), most + 1)
        except (KeyError, zlib.error):
            raise UnreadableError(f'its section "{section[:40]}" is missing or damaged') from None
        self.bytes_read += len(text)
        if len(text) > most:
            raise UnreadableError(f'its section "{section[:40]}" is too large')
        return text

    def decoded(self, section: str, kind: type[T], most: int = 2**30) -> T:
        """Raises UnreadableError."""
        try:
            return msgspec.json.decode(self.text(section, most), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise UnreadableError(f'its section "{section[:40]}" is not valid') from None


class Parts:
    """`find` gives an object as it was last seen, and `note` hears the answer to each write."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        ref: tuple[str, str],
        *,
        find: Callable[[str], Stored | None],
        note: Callable[[bytes], None],
        label: str,
        most: int = 256,
    ) -> None:
        self._client, self._resource, (self._namespace, self._name) = client, resource, ref
        self._find, self._note, self._label, self._most = find, note, label, most

    @classmethod
    def watched(cls, informer: Informer[Stored], ref: tuple[str, str], label: str, most: int = 256) -> "Parts":
        def find(name: str) -> Stored | None:
            return informer.items.get((ref[0], name))

        return cls(informer.client, informer.resource, ref, find=find, note=informer.note, label=label, most=most)

    @property
    def exists(self) -> bool:
        return self._find(self._name) is not None

    def read(self) -> Document | None:
        """None if there is none, or a part of it has yet to be seen. Raises UnreadableError."""
        if (head := self._find(self._name)) is None:
            return None
        index, chunks = _index_of(head), dict(head.data)
        if sum(map(len, index.values())) > 2 * self._most:
            raise UnreadableError("it has too many parts")
        for _, part in self._parts():
            chunks |= part.data
        if any(digest not in chunks for digests in index.values() for digest in digests):
            return None
        return Document({name: tuple((d, chunks[d]) for d in digests) for name, digests in index.items()})

    def holds(self, document: Mapping[str, Packed]) -> bool:
        try:
            return self.read() == document
        except UnreadableError:
            return False

    async def write(self, document: Mapping[str, Packed], check: Callable[[], None] = lambda: None) -> None:
        """Raises KubeError, also if someone else has written meanwhile."""
        index = _Index(FORMAT, {name: tuple(digest for digest, _ in chunks) for name, chunks in document.items()})
        head, parts = self._find(self._name), dict(self._parts())
        chunks = dict(chunk for section in document.values() for chunk in section)
        inline = {digest: chunk for digest, chunk in chunks.items() if len(chunk) <= _INLINE_BYTES}
        large = {digest: chunk for digest, chunk in chunks.items() if digest not in inline}
        in_use = {*large, *_named_by(head)}
        free = (
            name
            for name in (part_name(self._name, number) for number in range(self._most))
            if name not in parts or in_use.isdisjoint(parts[name].data)
        )
        for digest in sorted(large.keys() - {d for p in parts.values() for d in p.data if p.data[d] == large.get(d)}):
            if (name := next(free, None)) is None:
                raise KubeError(f"it does not fit in {self._most} parts")
            check()
            await self._put(name, parts.pop(name, None), {digest: large[digest]})
        check()
        await self._put(self._name, head, inline | {_INDEX: base64.b64encode(msgspec.json.encode(index)).decode()})

    async def empty_unused(self, check: Callable[[], None] = lambda: None) -> None:
        """So that a Secret's old value does not linger. Raises KubeError."""
        in_use = _named_by(self._find(self._name))
        for name, part in list(self._parts()):
            if part.data and in_use.isdisjoint(part.data):
                check()
                await self._put(name, part, {})

    def _parts(self) -> Iterator[tuple[str, Stored]]:
        for number in count():
            if (part := self._find(name := part_name(self._name, number))) is None:
                return
            yield name, part

    async def _put(self, name: str, old: Stored | None, data: Data) -> None:
        resource, field = self._resource, "data" if self._resource == SECRETS else "binaryData"
        metadata: Json = {"namespace": self._namespace, "name": name, "labels": {MEMBER: self._label}}
        if old:
            patch = {"metadata": metadata, field: dict.fromkeys(old.data) | dict(data)}
            raw = await self._client.merge(resource, self._namespace, name, patch, Version("", old.version))
        else:  # RBAC can limit a creation to certain names only if it is an apply.
            body = {"apiVersion": "v1", "kind": resource.kind, "metadata": metadata, field: data}
            raw = await self._client.apply(resource, body, None)
        self._note(raw)


def _index_of(head: Stored) -> dict[str, tuple[str, ...]]:
    try:
        index = msgspec.json.decode(base64.b64decode(head.data[_INDEX]), type=_Index)
    except (KeyError, ValueError, RecursionError):
        raise UnreadableError("its index is missing or damaged") from None
    if index.format != FORMAT:
        raise UnreadableError(f"it is in format {index.format}: run one version of Moorage on the hub and the member")
    return index.sections


def _named_by(head: Stored | None) -> set[str]:
    try:
        return {digest for digests in _index_of(head).values() for digest in digests} if head else set()
    except UnreadableError:
        return set()


def informer_of(
    client: Client, resource: Resource, namespace: str, changed: Callable[[], None] = lambda: None, labels: str = ""
) -> Informer[Stored]:
    def read(raw: bytes) -> Stored:
        body = msgspec.json.decode(raw) | {"kind": resource.kind}
        text = {} if resource == SECRETS else body.get("data") or {}
        return Stored(body["metadata"]["resourceVersion"], data_of(body), text)

    return Informer(client, resource, read, lambda *change: changed(), namespace=namespace, labels=labels)
