"""What the DaemonSets and static pods that Moorage does not place will take of a node that has yet to come."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from moorage.model.api.node_groups import NodeSet
from moorage.model.api.snapshots import PodGroup
from moorage.model.core.selectors import Labels, Taint, barring
from moorage.model.core.units import amounts
from moorage.model.pods.shapes import HOSTNAME, NodeNeeds, shape_of


class _Daemon:
    def __init__(self, groups: Sequence[PodGroup]) -> None:
        self.requests = Counter[str]()
        for group in groups:
            self.requests |= Counter(amounts(group.requests))
        self.nodes = {node for group in groups for node in group.nodes}
        told = max(groups, key=lambda group: (group.from_template, group.daemon is not None))
        self.from_template = told.from_template
        self.needs: NodeNeeds | None = shape_of(told.daemon).needs if told.daemon is not None else None

    def suits(self, labels: Labels, taints: Iterable[Taint]) -> bool:
        needs = self.needs
        return needs is None or (needs.suits({HOSTNAME: "", **labels}, "") and not barring(taints, needs.tolerations))


class Daemons:
    def __init__(self, pods: Iterable[PodGroup], nodes: Sequence[NodeSet]) -> None:
        by_owner: dict[tuple[str, str], list[PodGroup]] = {}
        for group in (group for group in pods if group.is_daemon):
            # Static pods are owned by their node, and told apart by their labels.
            owner = str(group.labels) if group.owners[0].startswith("Node/") else group.owners[0]
            by_owner.setdefault((group.namespace, owner), []).append(group)
        self._daemons = [_Daemon(groups) for groups in by_owner.values()]
        self._workers = [like for like in nodes if _is_settled_worker(like)]

    def overhead(self, labels: Labels, taints: Sequence[Taint], siblings: Collection[str]) -> Counter[str]:
        """`siblings` are the nodes that the group has now. Host ports are among the amounts."""
        taken = Counter[str]()
        for daemon in self._daemons:
            if daemon.from_template:
                comes = daemon.suits(labels, taints) or (bool(siblings) and daemon.nodes.issuperset(siblings))
            elif siblings:
                comes = not daemon.nodes.isdisjoint(siblings)
            else:
                comes = self._is_everywhere(daemon) and daemon.suits(labels, taints)
            if comes:
                taken += daemon.requests
        return taken

    def _is_everywhere(self, daemon: _Daemon) -> bool:
        """One that leaves out a node which seems to suit it has a node affinity that its pods do not show."""
        suited = [name for like in self._workers if daemon.suits(like.labels, like.taints) for name in like.names]
        return daemon.nodes.issuperset(suited) and (bool(suited) or daemon.needs is not None)


def _is_settled_worker(nodes: NodeSet) -> bool:
    is_control_plane = any(f"node-role.kubernetes.io/{role}" in nodes.labels for role in ("control-plane", "master"))
    return not is_control_plane and not any(taint.key.startswith("node.kubernetes.io/") for taint in nodes.taints)
