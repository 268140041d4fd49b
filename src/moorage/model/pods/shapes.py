"""A pod's shape: its requests and its scheduling constraints, and nothing else."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from moorage.model.core.selectors import Labels, Toleration
from moorage.model.core.units import amounts
from moorage.model.pods.admission import Limit, RuntimeClass
from moorage.model.pods.specs import Container, NodeTerm, PodSpec, Resources

HOSTNAME = "kubernetes.io/hostname"
SLOTS = "slots"
# A host port is a resource of which each node has PORT_SHARES. Binding every address takes them all.
PORT = "hostPort:"
PORT_SHARES = 1000

Amounts = tuple[tuple[str, int], ...]


class Apart(NamedTuple):
    """Required anti-affinity: no pod of the `peers` components may be in the same domain."""

    key: str
    peers: tuple[str, ...]
    from_itself: bool


class Even(NamedTuple):
    """A DoNotSchedule topology spread over the pods of the `peers` components."""

    key: str
    peers: tuple[str, ...]
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool


class NodeNeeds(NamedTuple):
    selector: tuple[tuple[str, str], ...] = ()
    terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()
    name: str = ""
    keys: tuple[str, ...] = ()

    @property
    def names_hosts(self) -> bool:
        terms = self.terms or ()
        return (
            bool(self.name)
            or HOSTNAME in dict(self.selector)
            or any(term.match_fields or any(r.key == HOSTNAME for r in term.match_expressions) for term in terms)
        )

    def suits(self, labels: Labels, name: str) -> bool:
        """Whether a node is one that the pod asks for, whatever its taints."""
        return (
            self.name in ("", name)
            and all(labels.get(key) == value for key, value in self.selector)
            and all(key in labels for key in self.keys)
            and (self.terms is None or any(term.matches(labels, name) for term in self.terms))
        )


class Shape(NamedTuple):
    requests: Amounts
    limits: Amounts = ()
    needs: NodeNeeds = NodeNeeds()
    apart: tuple[Apart, ...] = ()
    even: tuple[Even, ...] = ()
    scopes: tuple[tuple[str, str], ...] = ()
    # The quota keys that some container leaves unset. A quota on one of them refuses the pod.
    unset: tuple[str, ...] = ()
    refusal: str = ""
    # For its claims: a node must meet one term of each list. With `unbound`, which says why, no node will do.
    claimed_nodes: tuple[tuple[NodeTerm, ...], ...] = ()
    unbound: str = ""
    # Its ReadWriteOncePod claims, as NAMESPACE/NAME.
    exclusive: tuple[str, ...] = ()
    # A digest of its terms about the pods of other workloads.
    about_others: str = ""
    # Its digest before a cluster added to it, since learning what a cluster adds does not replace a pod.
    written: str = ""

    @property
    def asks_nothing(self) -> bool:
        return all(name == "pods" or name.startswith(PORT) for name, _ in self.requests)

    @property
    def size(self) -> tuple[int, int, int]:
        """Orders shapes by how hard they are to fit."""
        requests = dict(self.requests)
        extended = sum(amount for name, amount in self.requests if "/" in name and not name.startswith(PORT))
        return extended, requests.get("cpu", 0), requests.get("memory", 0)


SLOT = Shape(requests=((SLOTS, 1),))


@lru_cache(maxsize=4096)
def digest_of(shape: Shape) -> str:
    fit = (shape.requests, shape.needs, shape.apart, shape.even, *filter(None, [shape.about_others]))
    return shape.written or hashlib.sha256(msgspec.json.encode(fit)).hexdigest()[:12]


def shape_of(
    pod: PodSpec,
    *,
    spread_keys: tuple[str, ...] = (),
    limit_ranges: Sequence[Limit] = (),
    runtime: RuntimeClass | None = None,
) -> Shape:
    per_container = [limit for limit in limit_ranges if limit.type == "Container"]
    containers = (*pod.init_containers, *pod.containers)
    resolved = [_defaulted(container, per_container) for container in containers]
    requests = _effective(pod, [requests for requests, _ in resolved])
    limits = _effective(pod, [limits for _, limits in resolved])
    own = pod.resources if pod.resources and (pod.resources.requests or pod.resources.limits) else None
    if own:
        limits |= amounts(own.limits)
        requests |= _pod_requests(pod, own)

    refusals = [limit.refusal(*pair) for limit in per_container for pair in resolved]
    refusals += [limit.refusal(requests, limits) for limit in limit_ranges if limit.type == "Pod"]
    if per_container:
        refusals += [
            f"the {name} request is above the LimitRange's default limit"
            for asked, most in resolved
            for name in most
            if asked.get(name, 0) > most[name]
        ]
    scopes = _scopes(pod, best_effort=not any(part.get(n) for part in (requests, limits) for n in ("cpu", "memory")))
    for name, amount in amounts(pod.overhead or (runtime.overhead.pod_fixed if runtime else {})).items():
        requests[name] = requests.get(name, 0) + amount
        if name in limits:
            limits[name] += amount

    return Shape(
        requests=_sorted(requests | {"pods": 1} | _host_ports(pod)),
        limits=_sorted(limits),
        needs=_node_needs(pod, runtime, spread_keys),
        scopes=scopes,
        unset=() if own else _unset(resolved),
        refusal=next(filter(None, refusals), ""),
    )


def _sorted(resources: Mapping[str, int]) -> Amounts:
    return tuple(sorted(item for item in resources.items() if item[1]))


def _defaulted(container: Container, limit_ranges: Iterable[Limit]) -> tuple[dict[str, int], dict[str, int]]:
    limits = amounts(container.resources.limits)
    requests = limits | amounts(container.resources.requests)
    for limit in limit_ranges:
        default_requests, default_limits = limit.defaults()
        requests, limits = default_requests | requests, default_limits | limits
    return requests, limits


def _effective(pod: PodSpec, per_container: list[dict[str, int]]) -> dict[str, int]:
    """The larger of: all that runs in the end, and each init container with the sidecars started before it."""
    running: dict[str, int] = {}
    peak: dict[str, int] = {}
    for index, resources in enumerate(per_container):
        keeps_running = index >= len(pod.init_containers) or pod.init_containers[index].restart_policy == "Always"
        for name, amount in resources.items():
            total = running.get(name, 0) + amount
            peak[name] = max(peak.get(name, 0), total)
            if keeps_running:
                running[name] = total
    return peak


def _pod_requests(pod: PodSpec, own: Resources) -> dict[str, int]:
    """The pod's limit stands in for what no container asks for itself. Huge pages are always asked for in full."""
    limits = amounts(own.limits)
    written = _effective(pod, [_defaulted(c, ())[0] for c in (*pod.init_containers, *pod.containers)])
    implied = {name: most for name, most in limits.items() if name not in written or name.startswith("hugepages-")}
    return implied | amounts(own.requests)


def _host_ports(pod: PodSpec) -> dict[str, int]:
    taken: dict[str, int] = {}
    for container in (*(c for c in pod.init_containers if c.restart_policy == "Always"), *pod.containers):
        for port in container.ports:
            if number := port.host_port or (port.container_port if pod.host_network else 0):
                name = f"{PORT}{number}/{port.protocol or 'TCP'}"
                if port.host_ip in ("", "0.0.0.0"):
                    taken[name] = PORT_SHARES
                else:
                    taken.setdefault(name, 1)
                    taken[f"{name}@{port.host_ip}"] = PORT_SHARES
    return taken


def _node_needs(pod: PodSpec, runtime: RuntimeClass | None, spread_keys: tuple[str, ...]) -> NodeNeeds:
    selector, tolerations = pod.node_selector, pod.tolerations
    if runtime:
        selector, tolerations = (
            runtime.scheduling.node_selector | selector,
            tolerations + runtime.scheduling.tolerations,
        )
    required = pod.affinity.node_affinity.required if pod.affinity else None
    terms = required.node_selector_terms if required else None
    return NodeNeeds(tuple(sorted(selector.items())), terms, tolerations, pod.node_name, spread_keys)


def _scopes(pod: PodSpec, *, best_effort: bool) -> tuple[tuple[str, str], ...]:
    scopes = [
        ("BestEffort" if best_effort else "NotBestEffort", ""),
        ("NotTerminating" if pod.active_deadline_seconds is None else "Terminating", ""),
    ]
    if pod.priority_class_name:
        scopes.append(("PriorityClass", pod.priority_class_name))
    for rules in (pod.affinity.pod_affinity, pod.affinity.pod_anti_affinity) if pod.affinity else ():
        if rules.crosses_namespaces:
            return (*scopes, ("CrossNamespacePodAffinity", ""))
    return tuple(scopes)


def _unset(resolved: list[tuple[dict[str, int], dict[str, int]]]) -> tuple[str, ...]:
    return tuple(
        f"{field}.{name}"
        for side, field in enumerate(("requests", "limits"))
        for name in ("cpu", "memory")
        if any(name not in pair[side] for pair in resolved)
    )
