"""Which policy governs an object."""

from collections.abc import Iterable

from moorage.model.objects import Manifest, natural
from moorage.model.policies import ObjectSelector, Policy


class Selection:
    def __init__(self, policies: Iterable[Policy]) -> None:
        entries = sorted(
            ((policy, entry) for policy in policies for entry in policy.spec.select),
            key=lambda e: (-e[0].spec.precedence, not e[0].ref.namespace, -e[1].specificity, natural(e[0].ref.name)),
        )
        # Filed by namespace and by one thing that an object must have, so that thousands of policies stay cheap.
        self._filed: dict[tuple[str, object], list[tuple[int, ObjectSelector, Policy]]] = {}
        for rank, (policy, entry) in enumerate(entries):
            mark = entry.name or next(iter(entry.label_selector.match_labels.items()), None)
            self._filed.setdefault((policy.ref.namespace, mark), []).append((rank, entry, policy))

    def policy_of(self, manifest: Manifest) -> Policy | None:
        best: tuple[int, Policy] | None = None
        for namespace in {manifest.ref.namespace, ""}:
            for mark in (None, manifest.ref.name, *manifest.labels.items()):
                for rank, entry, policy in self._filed.get((namespace, mark), ()):
                    if best and rank > best[0]:
                        break
                    if entry.matches(manifest):
                        best = rank, policy
                        break
        return best[1] if best else None
