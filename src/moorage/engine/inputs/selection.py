"""Finds the policy that selects an object."""

from collections.abc import Iterable

from moorage.model.api.policies import ObjectSelector, Policy
from moorage.model.core.objects import Manifest, natural


class Selection:
    def __init__(self, policies: Iterable[Policy]) -> None:
        entries = sorted(
            ((policy, entry) for policy in policies for entry in policy.spec.select),
            key=lambda e: (-e[0].spec.precedence, not e[0].ref.namespace, -e[1].specificity, natural(e[0].ref.name)),
        )
        # Filed by namespace and by one thing that an object must have, so that thousands of policies stay cheap.
        self._filed: dict[str, dict[object, list[tuple[int, ObjectSelector, Policy]]]] = {}
        for rank, (policy, entry) in enumerate(entries):
            mark = entry.name or next(iter(entry.label_selector.match_labels.items()), None)
            self._filed.setdefault(policy.ref.namespace, {}).setdefault(mark, []).append((rank, entry, policy))
        self._ranks = len(entries)

    def policy_of(self, manifest: Manifest) -> Policy | None:
        ref, best, best_rank = manifest.ref, None, self._ranks
        for filed in filter(None, (self._filed.get(ref.namespace), self._filed.get(""))):
            for mark in (None, ref.name, *manifest.labels.items()):
                for rank, entry, policy in filed.get(mark, ()):
                    if rank >= best_rank:
                        break
                    if entry.matches(manifest):
                        best, best_rank = policy, rank
        return best
