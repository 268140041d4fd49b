"""Parses container image names."""

import re
from typing import NamedTuple

TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
DIGEST = re.compile(r"[A-Za-z][A-Za-z0-9+._-]*:[0-9a-fA-F]{32,}")
_DOCKER_HUB = ("", "docker.io", "index.docker.io", "registry-1.docker.io")


class Image(NamedTuple):
    registry: str
    repository: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> "Image":
        name, _, digest = text.partition("@")
        first, slash, rest = name.partition("/")
        is_host = bool(slash) and ("." in first or ":" in first or first == "localhost" or first != first.lower())
        registry, path = (first, rest) if is_host else ("", name)
        repository, _, tag = path.partition(":")
        return cls(registry, repository, tag, digest)

    @property
    def is_on_docker_hub(self) -> bool:
        return self.registry in _DOCKER_HUB

    def __str__(self) -> str:
        name = f"{self.registry}/{self.repository}" if self.registry else self.repository
        return name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")
