"""Which kinds a server serves, and where."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec

from moorage.kube.errors import KubeError, NotServedError, UnreachableError
from moorage.kube.tasks import together
from moorage.kube.transport import JSON, Request, Transport

_AGGREGATED = ",".join(
    [*(f"{JSON};g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")), JSON]
)


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "", part: str = "") -> str:
        steps = ["namespaces", namespace] if namespace and self.namespaced else []
        tail = "/".join(quote(step, safe="") for step in (*steps, self.plural, name, part) if step)
        return f"/{'apis' if self.group else 'api'}/{self.api_version}/{tail}"


NAMESPACES = Resource("v1", "Namespace", "namespaces", namespaced=False)
NODES = Resource("v1", "Node", "nodes", namespaced=False)
PODS = Resource("v1", "Pod", "pods")
SECRETS = Resource("v1", "Secret", "secrets")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")


@dataclass
class Discovery:
    """`failing` groups have an API that does not answer: they may serve anything."""

    by_version: dict[tuple[str, str], Resource] = field(default_factory=dict)
    preferred: dict[tuple[str, str], Resource] = field(default_factory=dict)
    # The kinds that can be listed, watched, patched and deleted.
    managed: set[tuple[str, str]] = field(default_factory=set)
    failing: set[str] = field(default_factory=set)
    short_names: dict[str, Resource] = field(default_factory=dict)

    def add(self, resource: Resource, verbs: list[str]) -> None:
        self.by_version[resource.api_version, resource.kind] = resource
        self.preferred.setdefault((resource.group, resource.kind), resource)
        if {"list", "watch", "patch", "delete"} <= set(verbs):
            self.managed.add((resource.group, resource.kind))

    def find(self, group: str, kind: str) -> Resource | None:
        if (group, kind) not in self.preferred and group in self.failing:
            raise UnreachableError(f"the API {group} does not answer")
        return self.preferred.get((group, kind))

    def named(self, given: str) -> Resource:
        """As kubectl takes a kind: in any case, plural or short, and perhaps with its group."""
        name, _, group = given.lower().partition(".")
        found = [r for r in self.preferred.values() if name in (r.kind.lower(), r.plural) and group in ("", r.group)]
        if resource := next(iter(found), None) or self.short_names.get(given.lower()):
            return resource
        raise NotServedError(f'it does not serve "{given}"')

    def exact(self, api_version: str, kind: str) -> Resource:
        if (resource := self.by_version.get((api_version, kind))) is None:
            raise NotServedError(f"the cluster does not serve {kind} in {api_version}")
        return resource


async def discover(transport: Transport) -> Discovery:
    served = Discovery()
    answers = await together(transport.send(Request("GET", at, accept=_AGGREGATED)) for at in ("/api", "/apis"))
    try:
        for document in map(msgspec.json.decode, answers):
            if document["kind"] != "APIGroupDiscoveryList":
                raise KubeError("the server has no aggregated discovery, which came with Kubernetes 1.27")
            _add_aggregated(served, document)
    except (msgspec.DecodeError, KeyError, TypeError):
        raise KubeError("the server does not answer as a Kubernetes API server does") from None
    return served


def _add_aggregated(served: Discovery, document: Any) -> None:
    for group in document["items"] or ():
        name = group["metadata"].get("name", "")
        for version in group.get("versions") or ():
            api_version = f"{name}/{version['version']}".removeprefix("/")
            if version.get("freshness") == "Stale":
                served.failing.add(name)
            for entry in version.get("resources") or ():
                if kind := (entry.get("responseKind") or {}).get("kind"):
                    resource = Resource(api_version, kind, entry["resource"], entry["scope"] == "Namespaced")
                    served.add(resource, entry.get("verbs") or [])
                    for short in entry.get("shortNames") or ():
                        served.short_names.setdefault(short, resource)
