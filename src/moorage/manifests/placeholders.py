"""The objects that keep reserved room warm: Deployments of pause pods, and what goes with them."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from moorage.manifests.expiry import FURTHEST_END, RIGHTS, ending_cron_job, owning_job
from moorage.manifests.pause_pods import PRIORITY_CLASS, exclusive, made_manifest, pulling_pod, reserved_pod
from moorage.model.api.reservations import BUFFER_VERSION, COMPONENT, NAME, NAMESPACE, OWNER, PULLER, component_label
from moorage.model.api.reserved_units import Piece, is_compound
from moorage.model.api.targets import ClusterSpec
from moorage.model.core.objects import Json, Manifest, Ref
from moorage.model.pods.shapes import NodeNeeds

_UNIT = "moorage.dev/unit"
_TRANCHE = "moorage.dev/tranche"
_KEEP_NODE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
BUFFER = ("autoscaling.x-k8s.io", "CapacityBuffer")


class Made(NamedTuple):
    """An `expiry` is the Job that owns the object on a live cluster, and the time at which that ends."""

    manifest: Manifest
    expiry: tuple[Ref, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Placeholders:
    """Those of one owner on one cluster. `tranches` are numbers of units, each with the time at which they go."""

    owner: Ref
    pieces: Sequence[Piece]
    tranches: Sequence[tuple[int, int | None]]
    cluster: ClusterSpec
    scheduler: str = "default-scheduler"
    pre_pull: Sequence[str] = ()
    keeps_nodes: bool = False
    is_one_unit: bool = False
    uses_buffers: bool = False
    # Whether the cluster gives each pod its user.
    assigns_users: bool = False

    def live_objects(self) -> Iterator[Made]:
        for rank, end, manifests in self._by_tranche(is_dated=False):
            expiry = (self._ref("Job", "batch", rank), end) if end is not None else None
            yield from (Made(manifest, expiry) for manifest in manifests)
            if expiry:
                yield Made(owning_job(expiry[0], self._labels), expiry)

    def rendered_objects(self, now: int) -> Iterator[Made]:
        for _, end, manifests in self._by_tranche(is_dated=True):
            yield from map(Made, manifests)
            if end is not None and end - now < FURTHEST_END:
                ref, ended = self._ref("CronJob", "batch", _stamp(end)), [manifest.ref for manifest in manifests]
                image, assigns = self.cluster.kubectl_image, self.assigns_users
                yield Made(ending_cron_job(ref, self._labels, end, ended, image, assigns_users=assigns))
                yield from map(Made, RIGHTS.values())

    def _by_tranche(self, *, is_dated: bool) -> Iterator[tuple[int, int | None, list[Manifest]]]:
        """A rendered object that has ended stays so. With its end in its name, the next window gets a new one."""
        has_rules = any(piece.shape.apart or piece.shape.even for piece in self.pieces)
        is_by_unit = has_rules and not self.is_one_unit and is_compound(self.pieces)
        first = 0
        for rank, (units, end) in enumerate(self.tranches):
            if not units:
                continue
            stamp = _stamp(end) if is_dated and end is not None else ""
            if is_by_unit:
                each = [(piece, 1, 0, unit) for unit in range(first, first + units) for piece in self.pieces]
                manifests = [manifest for entry in each for manifest in self._holding(*entry, stamp)]
            else:
                manifests = [made for piece in self.pieces for made in self._holding(piece, units, rank, None, stamp)]
            if not first and self.pre_pull:
                places = dict.fromkeys(piece.shape.needs._replace(keys=()) for piece in self.pieces)
                manifests += [self._puller(needs, number, stamp) for number, needs in enumerate(places)]
            yield rank, end, manifests
            first += units

    def _ref(self, kind: str, group: str, *parts: object, piece: str = "") -> Ref:
        """A piece of a unit that mirrors workloads is named Kind/workload/component."""
        stem, digest = _slug(self.owner.name, 24) or "r", self.owner.digest
        if piece:
            stem = _slug(f"{stem}-{piece.partition('/')[2] or piece}", 44)
            digest = hashlib.sha256(f"{digest}/{piece}".encode()).hexdigest()[:8]
        return Ref(NAMESPACE, "-".join([stem, digest, *(str(part) for part in parts if part)]), kind, group)

    @property
    def _labels(self) -> dict[str, str]:
        return {NAME: re.sub("[^A-Za-z0-9._-]", "-", self.owner.name)[:63].strip("._-"), OWNER: self.owner.digest}

    def _holding(self, piece: Piece, units: int, rank: int, unit: int | None, stamp: str) -> list[Manifest]:
        among = {OWNER: self.owner.digest} | ({} if unit is None else {_UNIT: str(unit)})
        selector = among | {COMPONENT: component_label(piece.name), _TRANCHE: str(rank)}
        metadata: Json = {"labels": self._labels | selector | dict.fromkeys(exclusive(piece.shape), "true")}
        if self.keeps_nodes:
            metadata["annotations"] = _KEEP_NODE
        pod = reserved_pod(piece.shape, among, self.cluster.pause_image, self.scheduler)
        template, replicas = {"metadata": metadata, "spec": pod}, piece.replicas * units
        ref = self._ref("Deployment", "apps", rank, "" if unit is None else f"u{unit}", stamp, piece=piece.name)
        if self.uses_buffers:
            buffer = {"replicas": replicas, "podTemplateRef": {"name": ref.name}}
            return [
                made_manifest(Ref(NAMESPACE, ref.name, "PodTemplate", ""), "v1", self._labels, template=template),
                made_manifest(
                    Ref(NAMESPACE, ref.name, BUFFER[1], BUFFER[0]), BUFFER_VERSION, self._labels, spec=buffer
                ),
            ]
        spec = {
            "replicas": replicas,
            "revisionHistoryLimit": 0,
            "strategy": {"type": "Recreate"},  # A rolling update would add nodes for both shapes at once.
            "selector": {"matchLabels": selector},
            "template": template,
        }
        return [made_manifest(ref, "apps/v1", self._labels, spec=spec)]

    def _puller(self, needs: NodeNeeds, number: int, stamp: str) -> Manifest:
        image, assigns = self.cluster.pause_image, self.assigns_users
        pod = pulling_pod(needs, self.pre_pull, image, self.scheduler, assigns_users=assigns)
        labels = {OWNER: self.owner.digest, COMPONENT: PULLER, _TRANCHE: str(number)}
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": self._labels | labels}, "spec": pod},
        }
        return made_manifest(self._ref("DaemonSet", "apps", PULLER, number, stamp), "apps/v1", self._labels, spec=spec)


def _slug(text: str, longest: int) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:longest].strip("-")


def _stamp(moment: int) -> str:
    return f"{datetime.fromtimestamp(moment + -moment % 60, UTC):%y%m%d%H%M}"


# What all reserved pods of a cluster share. It is made where it is missing, and never changed or deleted.
FIXTURES = {
    manifest.ref: manifest
    for manifest in (
        made_manifest(Ref("", NAMESPACE, "Namespace", ""), "v1", {"pod-security.kubernetes.io/enforce": "restricted"}),
        # Below -10, cluster-autoscaler neither adds nor keeps a node for a pod.
        made_manifest(PRIORITY_CLASS, "scheduling.k8s.io/v1", {}, value=-10, preemptionPolicy="Never"),
        made_manifest(
            Ref(NAMESPACE, "no-traffic", "NetworkPolicy", "networking.k8s.io"),
            "networking.k8s.io/v1",
            {},
            spec={"podSelector": {}, "policyTypes": ["Ingress", "Egress"]},
        ),
    )
}
KINDS = {("apps", "Deployment"), ("apps", "DaemonSet"), ("batch", "Job"), *(ref.type for ref in FIXTURES)}
BUFFER_KINDS = {BUFFER, ("", "PodTemplate")}
