"""Connects to the clusters that the inputs name, and adds what they show to the inputs."""

import re
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from moorage.fleet.observe.member import Member
from moorage.fleet.shards.readings import Readings, ShardReader, add_shards
from moorage.kube.client import Client
from moorage.kube.config import Kubeconfig
from moorage.kube.errors import ConfigError
from moorage.kube.tasks import together
from moorage.model.api.connections import MemberConnection
from moorage.model.api.inputs import Inputs
from moorage.model.api.node_groups import ObservedGroup
from moorage.model.api.snapshots import SnapshotSpec
from moorage.model.api.targets import ClusterSpec, Condition, Target, TargetStatus
from moorage.model.core.decoding import decode
from moorage.model.core.errors import InputError, Problem, closest
from moorage.model.core.objects import Json
from moorage.model.core.warnings import Notice, Warn
from moorage.sources.observation import snapshot_of
from moorage.sources.scopes import rescope

_DOWN = TargetStatus(conditions=(Condition(type="Ready", status="False"),))


class Contact(dict[str, Member]):
    """The members by name, with what was read of the shards."""

    def __init__(self, members: Mapping[str, Member], readings: Readings) -> None:
        super().__init__(members)
        self.readings = readings


def current_cluster(context: str) -> Target:
    """A context's name may be an ARN, or hold an @."""
    name = re.sub("[^A-Za-z0-9._-]+", "-", context)[-253:].strip("._-") or "local"
    return Target(name=name, labels={}, spec=ClusterSpec(connection=MemberConnection(local=True)))


@asynccontextmanager
async def members_of(inputs: Inputs, kubeconfig: Path | None) -> AsyncIterator[Contact]:
    """Contacts every Cluster at once. With no target among the inputs, it adds the current context to them."""
    config, members, problems = Kubeconfig.load(kubeconfig), {}, []
    needs_local = any(pool.spec.stateful_set and pool.spec.stateful_set.cluster == "local" for pool in inputs.pools)
    if needs_local and all(target.name != "local" for target in inputs.targets):
        inputs.targets = [*inputs.targets, current_cluster("local")]
    elif not (inputs.targets or inputs.pools):
        inputs.targets = [current_cluster(config.current)]
    for target in inputs.targets:
        if isinstance(target.spec, ClusterSpec):
            connection = target.spec.connection
            context = "" if connection.local else connection.context or target.name
            if context and context not in config.contexts:
                match = closest(context, config.contexts)
                remedy = f'Did you mean "{match}"?' if match else "Check KUBECONFIG, or set spec.connection.context."
                if connection.pull and not match:
                    remedy = "It pulls from a hub. Use --hub, or add a context for it to your kubeconfig."
                file = ", ".join(config.files) or "kubeconfig"
                problems.append(Problem(file, 0, f"Cluster {target.name}", f'there is no context "{context}"', remedy))
            else:
                members[target.name] = Member(target.name, Client.to(config.access(context)))
    if problems:
        raise InputError(problems)
    reader = ShardReader(lambda connection: config.access(connection.context), Client.to, time.time)
    try:
        await together([reader.read(inputs.targets, inputs.pools), *(member.connect() for member in members.values())])
        for member in members.values():
            if isinstance(member.error, ConfigError):
                raise member.error
        scopes = {kind: found.namespaced for m in members.values() for kind, found in m.served.preferred.items()}
        rescope(inputs, scopes)
        yield Contact(members, reader.readings)
    finally:
        await together([reader.close(), *(member.close() for member in members.values())])


def snapshot(member: Member, now: int, earlier: Sequence[ObservedGroup]) -> Json:
    return snapshot_of(member.name, member.observer.facts(), now, member.served.by_version, earlier=earlier)


def observed(
    inputs: Inputs, members: Contact, now: int, node_groups: Mapping[str, Sequence[ObservedGroup]] = {}
) -> Inputs:
    """A cluster that does not answer is not Ready: it keeps what it has, and takes no more.

    What was known of its node groups comes from `node_groups`, or else from a Snapshot among the inputs.
    """
    known = {name: earlier.node_groups for name, earlier in inputs.snapshots.items()} | dict(node_groups)
    current = {name: member for name, member in members.items() if member.is_current}
    snapshots = {
        name: decode(SnapshotSpec, snapshot(member, now, known.get(name, ()))["spec"])
        for name, member in current.items()
    }
    targets = [
        structs.replace(target, status=_DOWN)
        if target.name in members.keys() - current.keys() and not target.status.outage
        else target
        for target in inputs.targets
    ]
    notices = [*inputs.notices, *contact_notices(members.values())]
    inputs = replace(inputs, targets=targets, snapshots=inputs.snapshots | snapshots, notices=notices)
    add_shards(inputs, members.readings, {name: member.observer.facts() for name, member in current.items()}, now)
    return inputs


def contact_notices(members: Iterable[Member]) -> Iterator[Notice]:
    for member in members:
        if member.trouble:
            yield Warn.UNREACHABLE.about(member.name, cause=member.trouble)
        elif member.observer.forbidden:
            yield Warn.USE_FORBIDDEN.about(member.name, kinds=", ".join(sorted(member.observer.forbidden)))
