"""What `apply` does for rollouts while it runs: it reads troubled pods, asks the checks, and tells of each wave."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from moorage.delivery.rollouts.evidence import Evidence
from moorage.delivery.rollouts.status import Rollouts
from moorage.fleet.observe.member import Member
from moorage.fleet.observe.prometheus import Checks
from moorage.kube.discovery import PODS
from moorage.kube.errors import KubeError
from moorage.kube.tasks import together
from moorage.model.api.rollout_states import Phase
from moorage.model.core.errors import listed
from moorage.model.core.objects import Ref
from moorage.model.pods.failures import PodFailure
from moorage.sources.facts import failures_by_owner, pod_fact

_READING_SECONDS = 5
_PAUSE_SECONDS = 1


async def pod_failures(member: Member, namespace: str) -> dict[str, list[PodFailure]]:
    """Empty if the pods cannot be read: they only add words to what the copies say, and speed."""
    with suppress(KubeError, TimeoutError):
        async with asyncio.timeout(_READING_SECONDS):
            return failures_by_owner((await member.client.read_list(PODS, namespace, pod_fact))[0])
    return {}


class RolloutWatch:
    def __init__(self, members: Mapping[str, Member], wake: Callable[[], None], tell: Callable[[str], None]) -> None:
        self._members, self._tell, self._since = members, tell, int(time.time())
        self.checks = Checks(time.time, wake)
        self._failures: dict[str, dict[str, list[PodFailure]]] = {}
        self._on_trial: set[tuple[str, str]] = set()
        self._told: set[object] = set()

    def evidence(self) -> Evidence:
        return Evidence(
            now=int(time.time()),
            since=self._since,
            pod_failures=lambda cluster: self._failures.get(cluster, {}),
            answers=self.checks.answers,
            retries_hooks=True,
        )

    async def read_pods(self) -> None:
        """Until it is cancelled."""
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            places = sorted(self._on_trial)
            found = await together(pod_failures(self._members[name], namespace) for name, namespace in places)
            self._failures = {}
            for (name, _), failures in zip(places, found, strict=True):
                self._failures.setdefault(name, {}).update(failures)

    def take(self, rollouts: Rollouts) -> None:
        self.checks.want(rollouts.queries)
        self._on_trial, together_with = set(), dict[str, list[Ref]]()
        for ref, status in rollouts.statuses.items():
            if status.state.progress and not status.state.failure:
                together_with.setdefault(status.state.id, []).append(ref)
                opened = status.state.progress.opened.keys() & self._members.keys()
                self._on_trial |= {(name, ref.namespace) for name in opened if status.is_running}
        for rollout_id, refs in together_with.items():
            status, what = rollouts.statuses[refs[0]], listed([str(ref) for ref in refs], most=3)
            waves = status.state.progress.waves if status.state.progress else []
            for number, wave in enumerate(waves, 1):
                self._once((rollout_id, number), f"Wave {number} of {what}: {listed(wave, most=12)}")
            if status.phase is Phase.SOAKING:
                self._once((rollout_id, status.waiting), f"{what}: {status.waiting}")

    def _once(self, key: object, text: str) -> None:
        if key not in self._told:
            self._told.add(key)
            self._tell(text)
