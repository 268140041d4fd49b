"""Reads a workload's rollout, and asks for a change to it: on a hub, or in the state file of `apply`."""

import asyncio
import getpass
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from moorage.delivery.rollouts import history
from moorage.delivery.rollouts.status import RolloutStatus
from moorage.fleet.apply.state_file import State, locked
from moorage.hub.kinds import OWN_KINDS, PLACEMENTS
from moorage.hub.status.rollout_status import rollout_summary
from moorage.kube.client import Client
from moorage.kube.config import Kubeconfig
from moorage.kube.discovery import Resource
from moorage.kube.errors import ApiError
from moorage.model.api.placements import Record, read_record
from moorage.model.api.rollout_requests import ApprovalSpec, RequestSpec
from moorage.model.api.rollout_states import RolloutState
from moorage.model.core.annotations import FLEET
from moorage.model.core.errors import MoorageError
from moorage.model.core.objects import API_VERSION, HOME, Json, Ref, dig
from moorage.service.planning import find

_WHO_AM_I = Resource("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)
_PATIENCE_SECONDS = 20
# Makes the request, given the state, the Placement's name and the user's. Raises MoorageError.
Ask = Callable[[RolloutState, str, str], ApprovalSpec | RequestSpec]


class Seen(NamedTuple):
    """`summary` is as in a Placement's `status.rollout`."""

    workload: Ref
    state: RolloutState
    summary: Json


def _seen(record: Record) -> Seen:
    if (state := record.spec.rollout) is None:
        raise MoorageError(f"{record.workload} has no revisions yet: nothing of it has been sent by this release")
    body, own = record.manifest.body, rollout_summary(RolloutStatus(state, state.phase))
    is_current = dig(body, "/status/observedGeneration") == dig(body, "/metadata/generation")
    return Seen(record.workload, state, (dig(body, "/status/rollout") if is_current else None) or own)


def in_state_file(path: Path, given: str, namespace: str, ask: Ask | None) -> Seen:
    if not path.exists():
        raise MoorageError(f"there is no state file {path}. Name it with --state, or use --hub")
    if ask is None:
        records = State.read(path).records
        return _seen(records[find(given, records, namespace)])
    with locked(path):
        stored = State.read(path)
        records, now = dict(stored.records), int(time.time())
        ref, state, _ = _seen(records[find(given, records, namespace)])
        request = history.Request(
            secrets.token_hex(8), ref, ask(state, records[ref].manifest.ref.name, getpass.getuser())
        )
        history.after_request(state, request.spec, now)  # It raises if the request does not apply.
        states = {other: record.spec.rollout for other, record in records.items() if record.spec.rollout}
        for other, own in states.items():
            if own.origin == state.origin or history.concerns(request, [other], own):
                changed = replace(history.with_request(own, request, now), serial=own.serial + 1)
                records[other] = records[other].with_spec(rollout=changed.body())
        stored.save([record.manifest.body for record in records.values()])
        return _seen(records[ref])


def record_of(raw: bytes) -> Record:
    return read_record(msgspec.json.decode(raw))


async def on_hub(kubeconfig: Path | None, context: str | None, given: str, namespace: str, ask: Ask | None) -> Seen:
    namespace = given.partition("/")[0] if given.count("/") == 2 else namespace
    async with Client.to(Kubeconfig.load(kubeconfig).access(context)) as client:
        try:
            records = {found.workload: found for found in map(record_of, await client.list(PLACEMENTS, namespace))}
        except ApiError as error:
            if error.status == 404:
                raise MoorageError("this cluster is not a hub. Check --context, or name a --state file") from None
            raise
        with suppress(ApiError):  # Only administrators may read those of a ClusterBundle's workloads.
            at_home = map(record_of, await client.list(PLACEMENTS, HOME))
            records |= {found.workload: found for found in at_home if found.workload.namespace == namespace}
        record = records[find(given, records, namespace)]
        return await requested(client, record, ask) if ask else _seen(record)


async def requested(client: Client, record: Record, ask: Ask) -> Seen:
    own, state = record.manifest.ref, _seen(record).state
    user = dig(msgspec.json.decode(await client.create(_WHO_AM_I, {})), "/status/userInfo/username")
    spec = ask(state, own.name, user)
    history.after_request(state, spec, int(time.time()))  # It raises if the request does not apply.
    resource = OWN_KINDS["RolloutApproval" if isinstance(spec, ApprovalSpec) else "RolloutRequest"].resource
    metadata: Json = {"namespace": own.namespace, "name": f"{own.name[:200].rstrip('.-')}-{secrets.token_hex(4)}"}
    metadata |= {"labels": {FLEET: record.manifest.labels.get(FLEET, "true")}}
    fields = {key: value for key, value in msgspec.to_builtins(spec).items() if value is not None}
    try:
        body = {"apiVersion": API_VERSION, "kind": resource.kind, "metadata": metadata, "spec": fields}
        uid = msgspec.json.decode(await client.create(resource, body))["metadata"]["uid"]
    except ApiError as error:
        if error.status == 403 and isinstance(spec, ApprovalSpec):
            raise MoorageError(
                f"{user} may not approve in {own.namespace}: that takes the role moorage-approver"
            ) from None
        raise
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while await client.get(resource, own.namespace, metadata["name"]):
        if time.monotonic() > deadline:
            raise MoorageError(
                f"no controller has taken it in yet. The {resource.kind} {metadata['name']} waits on the hub for one"
            )
        await asyncio.sleep(0.1)
    raw = await client.get(PLACEMENTS, own.namespace, own.name)
    if raw and uid in (seen := _seen(record_of(raw))).state.handled:
        return seen
    raise MoorageError("nothing was done, since the rollout has changed meanwhile or the workload is held")
