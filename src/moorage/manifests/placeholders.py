"""The objects that keep reserved room warm: Deployments of pause pods, and what goes with them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import msgspec

from moorage.engine.reserving.units import WHOLE_NODE, Piece, is_compound
from moorage.model.objects import Json, Manifest, Origin, Ref
from moorage.model.reservations import COMPONENT, NAME, NAMESPACE, OWNER, PULLER, component_label
from moorage.model.shapes import HOSTNAME, PORT, NodeNeeds, Shape
from moorage.model.units import quantities

PRIORITY_CLASS = Ref("", "moorage-reserved", "PriorityClass", "scheduling.k8s.io")
_UNIT = "moorage.dev/unit"
_TRANCHE = "moorage.dev/tranche"
_KEEP_NODE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
_RESTRICTED = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}


class Made(NamedTuple):
    """An `expiry` is the Job that owns the object on a live cluster, and the time at which that ends."""

    manifest: Manifest
    expiry: tuple[Ref, int] | None = None


@dataclass(frozen=True)
class Placeholders:
    """Those of one owner on one cluster. `tranches` are numbers of units, each with the time at which they go."""

    owner: Ref
    pieces: Sequence[Piece]
    tranches: Sequence[tuple[int, int | None]]
    image: str
    scheduler: str = "default-scheduler"
    pre_pull: Sequence[str] = ()
    keeps_nodes: bool = False
    is_one_unit: bool = False

    def objects(self) -> Iterator[Made]:
        has_rules = (
            not self.is_one_unit
            and is_compound(self.pieces)
            and any(piece.shape.apart or piece.shape.even for piece in self.pieces)
        )
        first = 0
        for rank, (units, end) in enumerate(self.tranches):
            expiry = (self._ref("Job", "batch", rank), end) if end is not None else None
            if units and has_rules:
                each = ((piece, unit) for unit in range(first, first + units) for piece in self.pieces)
                yield from (Made(self._deployment(piece, piece.replicas, 0, unit), expiry) for piece, unit in each)
            elif units:
                yield from (Made(self._deployment(p, p.replicas * units, rank, None), expiry) for p in self.pieces)
            if units and not first and self.pre_pull:
                places = dict.fromkeys(piece.shape.needs._replace(keys=()) for piece in self.pieces)
                yield from (Made(self._puller(needs, number), expiry) for number, needs in enumerate(places))
            first += units

    def _ref(self, kind: str, group: str, *parts: object) -> Ref:
        stem = re.sub("[^a-z0-9]+", "-", self.owner.name.lower())[:24].strip("-") or "r"
        return Ref(NAMESPACE, "-".join([stem, self.owner.digest, *(str(part) for part in parts if part)]), kind, group)

    @property
    def _labels(self) -> dict[str, str]:
        return {NAME: re.sub("[^A-Za-z0-9._-]", "-", self.owner.name)[:63].strip("._-"), OWNER: self.owner.digest}

    def _deployment(self, piece: Piece, replicas: int, rank: int, unit: int | None) -> Manifest:
        shape, component = piece.shape, component_label(piece.name)
        among = {OWNER: self.owner.digest} | ({} if unit is None else {_UNIT: str(unit)})
        selector = among | {COMPONENT: component, _TRANCHE: str(rank)}
        asked = quantities(item for item in shape.requests if item[0] != "pods" and not item[0].startswith(PORT))
        # Limits equal to requests suit a LimitRange, and GPUs demand them.
        pod = self._pod(shape.needs, {"resources": {"requests": asked, "limits": asked}} if asked else {})
        if repelled := [
            *_repelling(shape, among),
            *({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {key: "true"}}} for key in _exclusive(shape)),
        ]:
            terms = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": repelled}}
            pod["affinity"] = pod.get("affinity", {}) | terms
        if shape.even:
            pod["topologySpreadConstraints"] = list(_spreading(shape, among))
        labels = self._labels | selector | dict.fromkeys(_exclusive(shape), "true")
        metadata = {"labels": labels} | ({"annotations": _KEEP_NODE} if self.keeps_nodes else {})
        spec = {
            "replicas": replicas,
            "revisionHistoryLimit": 0,
            "strategy": {"type": "Recreate"},  # A rolling update would buy nodes for both shapes at once.
            "selector": {"matchLabels": selector},
            "template": {"metadata": metadata, "spec": pod},
        }
        ref = self._ref("Deployment", "apps", component * bool(piece.name), rank, f"u{unit}" * (unit is not None))
        return _manifest(ref, "apps/v1", self._labels, spec=spec)

    def _puller(self, needs: NodeNeeds, number: int) -> Manifest:
        little = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "100m", "memory": "64Mi"}}
        pulling = {"command": ["/bin/sh", "-c", "true"], "resources": little, "securityContext": _RESTRICTED}
        pod = self._pod(needs, {"resources": little})
        pod["initContainers"] = [
            {"name": f"pull-{i}", "image": image, **pulling} for i, image in enumerate(self.pre_pull)
        ]
        labels = {OWNER: self.owner.digest, COMPONENT: PULLER, _TRANCHE: str(number)}
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": self._labels | labels}, "spec": pod},
        }
        return _manifest(self._ref("DaemonSet", "apps", "pull", number), "apps/v1", self._labels, spec=spec)

    def _pod(self, needs: NodeNeeds, container: Json) -> Json:
        terms = [_without_defaults(term) for term in needs.terms or ()]
        if needs.name:
            terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [needs.name]}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        optional = {
            "nodeSelector": dict(needs.selector),
            "affinity": terms and {"nodeAffinity": required},
            "tolerations": [_without_defaults(toleration) for toleration in needs.tolerations],
        }
        return {
            "priorityClassName": PRIORITY_CLASS.name,
            "schedulerName": self.scheduler,
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {"runAsNonRoot": True, "runAsUser": 65535, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": "reserved", "image": self.image, "securityContext": _RESTRICTED, **container}],
        } | {key: value for key, value in optional.items() if value}

    def expiry_job(self, ref: Ref) -> Manifest:
        """It runs no pod. At its deadline the cluster deletes it, and all that it owns."""
        # A Job's template cannot be changed, so it depends on no setting.
        fixed = Placeholders(self.owner, (), (), "never-pulled")._pod(NodeNeeds(), {})
        template = {"spec": fixed | {"restartPolicy": "Never"}}
        spec = {"parallelism": 0, "completions": 1, "ttlSecondsAfterFinished": 0, "template": template}
        return _manifest(ref, "batch/v1", self._labels, spec=spec)


def _without_defaults(part: object) -> Json:
    def filled(value: object) -> object:
        if isinstance(value, dict):
            return {key: filled(entry) for key, entry in value.items() if entry not in ("", None, (), [])}
        return [filled(entry) for entry in value] if isinstance(value, list | tuple) else value

    return cast(Json, filled(msgspec.to_builtins(part)))


def _peers(peers: Sequence[str], among: dict[str, str]) -> Json:
    """Reserved pods select only each other. One that matched a real pod could keep it from its node."""
    term = {"key": COMPONENT, "operator": "In", "values": sorted(map(component_label, peers))}
    return {"matchLabels": among, "matchExpressions": [term]}


def _repelling(shape: Shape, among: dict[str, str]) -> Iterator[Json]:
    return ({"topologyKey": rule.key, "labelSelector": _peers(rule.peers, among)} for rule in shape.apart)


def _spreading(shape: Shape, among: dict[str, str]) -> Iterator[Json]:
    for rule in shape.even:
        yield {
            "topologyKey": rule.key,
            "maxSkew": rule.max_skew,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": _peers(rule.peers, among),
            "nodeAffinityPolicy": "Honor" if rule.honors_affinity else "Ignore",
            "nodeTaintsPolicy": "Honor" if rule.honors_taints else "Ignore",
        } | ({"minDomains": rule.min_domains} if rule.min_domains > 1 else {})


def _exclusive(shape: Shape) -> list[str]:
    """Labels that no two reserved pods on a node share.

    They stand for host ports, which a restricted pod cannot have.
    """
    names = (name for name, _ in shape.requests if name.startswith(PORT))
    return ["moorage.dev/node" if name == WHOLE_NODE else f"moorage.dev/port-{component_label(name)}" for name in names]


def _manifest(ref: Ref, api_version: str, labels: dict[str, str], **body: object) -> Manifest:
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": labels}
    head = {"apiVersion": api_version, "kind": ref.kind, "metadata": {k: v for k, v in metadata.items() if v}}
    return Manifest(ref, head | body, Origin(""))


# What all reserved pods of a cluster share. It is made where it is missing, and never changed or deleted.
FIXTURES = {
    manifest.ref: manifest
    for manifest in (
        _manifest(Ref("", NAMESPACE, "Namespace", ""), "v1", {"pod-security.kubernetes.io/enforce": "restricted"}),
        # Below -10, cluster-autoscaler neither adds nor keeps a node for a pod.
        _manifest(PRIORITY_CLASS, "scheduling.k8s.io/v1", {}, value=-10, preemptionPolicy="Never"),
        _manifest(
            Ref(NAMESPACE, "no-traffic", "NetworkPolicy", "networking.k8s.io"),
            "networking.k8s.io/v1",
            {},
            spec={"podSelector": {}, "policyTypes": ["Ingress", "Egress"]},
        ),
    )
}
KINDS = {("apps", "Deployment"), ("apps", "DaemonSet"), ("batch", "Job"), *(ref.type for ref in FIXTURES)}
