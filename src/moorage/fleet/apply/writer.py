"""Single writes to a member. Each is meant for the object as it was seen, and is refused if that has changed."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

import msgspec

from moorage.delivery.copies import Copy
from moorage.delivery.deletion_costs import Running, new_costs
from moorage.delivery.differences import without_co_owners
from moorage.fleet.observe.member import Member
from moorage.kube.client import Version
from moorage.kube.discovery import PODS, Resource
from moorage.kube.errors import ApiError, NotServedError
from moorage.kube.tasks import together
from moorage.model.core.annotations import RETIRING
from moorage.model.core.objects import Json, Ref, dig
from moorage.sources.facts import DELETION_COST, PodFact, pod_fact

_MOST_TRIES = 6


class ChangedError(Exception):
    """The object is no longer as it was seen. The member knows how it is now."""


class Writer:
    """`check` is called before every write, and raises if there must be none."""

    def __init__(self, member: Member, check: Callable[[], None] = lambda: None) -> None:
        self._member, self._client, self._check = member, member.client, check

    async def apply(self, ref: Ref, body: Json, seen: Copy | None) -> None:
        resource = await self._resource(body["apiVersion"], ref.kind)
        if seen and seen.owned and not seen.is_of(body):
            seen = await self._drop_co_owners(resource, seen)
        await self._over(ref, seen, resource, lambda version: self._client.apply(resource, body, version))

    async def mark(self, seen: Copy, *, retiring: bool) -> Copy:
        ref, resource = seen.ref, await self._resource(seen.api_version, seen.ref.kind)
        patch = {"metadata": {"annotations": {RETIRING: "true" if retiring else None}}}
        return await self._merge(ref, seen, resource, patch)

    async def delete(self, seen: Copy) -> None:
        """In two writes, so that a deposed leader's late deletion meets an object that its successor has unmarked."""
        marked = seen if seen.is_retiring else await self.mark(seen, retiring=True)
        ref, resource = seen.ref, await self._resource(seen.api_version, seen.ref.kind)
        # In the foreground, a workload is there until its last pod is gone.
        policy = "Foreground" if "generation" in seen.body["metadata"] else "Background"

        async def delete(version: Version | None) -> bytes:
            await self._client.delete(resource, ref.namespace, ref.name, version or Version(), propagationPolicy=policy)
            return b""

        await self._over(ref, marked, resource, delete)
        await self._member.fetch(ref)

    async def steer(self, workload: Copy, keys: Sequence[str], keep: Mapping[str, int]) -> None:
        """Tells the workload's ReplicaSet which pods to give up first."""
        ref, wanted = workload.ref, dig(workload.body, "/spec/selector/matchLabels") or {}
        found = await self._client.list(PODS, ref.namespace, labels=",".join(f"{k}={v}" for k, v in wanted.items()))
        pods = {msgspec.json.decode(raw)["metadata"]["name"]: fact for raw in found if (fact := pod_fact(raw))}
        pods = {name: pod for name, pod in pods.items() if f"{ref.kind}/{ref.name}" in pod.kind.owners}
        nodes = self._member.observer.informers["Node"]
        if any(pod.node and ("", pod.node) not in nodes.items for pod in pods.values()):
            await nodes.refresh()
        await self.set_costs(ref.namespace, pods, keys, keep)

    async def steer_all(self, spread: Mapping[Ref, Sequence[str]]) -> None:
        """The same for these workloads, from the pods that were last seen."""
        owners = {(ref.namespace, f"{ref.kind}/{ref.name}"): ref for ref in spread if ref in self._member.own}
        pods: dict[Ref, dict[str, PodFact]] = {}
        for (namespace, name), pod in self._member.observer.informers["Pod"].items.items() if owners else ():
            for owner in pod.kind.owners if pod else ():
                if ref := owners.get((namespace, owner)):
                    pods.setdefault(ref, {})[name] = pod
        for ref, found in pods.items():
            await self.set_costs(ref.namespace, found, spread[ref])

    async def set_costs(
        self, namespace: str, pods: Mapping[str, PodFact], keys: Sequence[str], keep: Mapping[str, int] = {}
    ) -> None:
        """A ReplicaSet gives up pods that are not ready first, whatever their cost."""
        nodes = self._member.observer.informers["Node"].items
        running = [
            Running(name, p.node, p.deletion_cost) for name, p in pods.items() if p.is_ready and not p.is_leaving
        ]
        labels = {pod.node: dict(node.labels) for pod in running if (node := nodes.get(("", pod.node)))}

        async def write(name: str, cost: str) -> None:
            self._check()
            patch = {"metadata": {"annotations": {DELETION_COST: cost}}}
            try:
                await self._client.merge(PODS, namespace, name, patch, Version(pods[name].uid))
            except ApiError as error:
                if error.status not in (404, 409, 422):  # The pod has gone meanwhile.
                    raise

        if len(labels) > 1:
            await together(write(*item) for item in new_costs(running, labels, keys, keep).items())

    async def _resource(self, api_version: str, kind: str) -> Resource:
        with suppress(NotServedError):
            return self._member.served.exact(api_version, kind)
        await self._member.rediscover()
        return self._member.served.exact(api_version, kind)

    async def _drop_co_owners(self, resource: Resource, seen: Copy) -> Copy:
        ref = seen.ref
        raw = await self._client.get(resource, ref.namespace, ref.name) if seen.is_shared else None
        if raw and self._member.note(resource, raw).is_like(seen):
            metadata = msgspec.json.decode(raw)["metadata"]
            if (entries := without_co_owners(metadata["managedFields"])) != metadata["managedFields"]:
                self._check()
                version = Version(seen.uid, metadata["resourceVersion"])
                patch = {"metadata": {"managedFields": entries}}
                return self._member.note(resource, await self._client.merge(resource, *ref[:2], patch, version))
        return seen

    async def _merge(self, ref: Ref, seen: Copy, resource: Resource, patch: Json) -> Copy:
        merged = await self._over(
            ref, seen, resource, lambda over: self._client.merge(resource, *ref[:2], patch, over or Version())
        )
        return merged or seen

    async def _over(
        self, ref: Ref, seen: Copy | None, resource: Resource, write: Callable[[Version | None], Awaitable[bytes]]
    ) -> Copy | None:
        """A change of status alone, of which a rollout makes many, is no reason to give up."""
        now = self._member.find(ref)
        for _ in range(_MOST_TRIES):
            if not (seen.is_like(now) if seen else now is None):
                raise ChangedError
            self._check()
            try:
                answer = await write(Version(now.uid, now.resource_version) if now else None)
            except ApiError as error:
                # An object that was replaced, or is gone, fails on its UID.
                if error.status not in (404, 409) and not (error.status == 422 and "metadata.uid" in str(error)):
                    raise
                before, now = now, await self._member.fetch(ref)
                if before == now:
                    raise
            else:
                return self._member.note(resource, answer) if answer else None
        raise ChangedError
