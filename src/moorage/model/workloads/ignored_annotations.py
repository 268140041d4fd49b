"""Refuses a dry-run or hold annotation on an object that would be sent all the same."""

from collections.abc import Iterable

from moorage.model.core.annotations import DRY_RUN, RESERVED, SAFETY, refuse_safety_annotations, switch
from moorage.model.core.errors import FieldError, Problem
from moorage.model.core.objects import Manifest
from moorage.model.workloads.hooks import Hook
from moorage.model.workloads.workload import Workload


def ignored_annotations(
    workloads: Iterable[Workload], passive: Iterable[Manifest], hooks: Iterable[Hook]
) -> list[Problem]:
    problems: list[Problem] = []

    def refuse(manifest: Manifest, cause: str, remedy: str, keys: tuple[str, ...] = SAFETY) -> None:
        try:
            refuse_safety_annotations(manifest, cause, remedy, keys)
        except FieldError as fault:
            problems.extend(manifest.problems(fault))

    for manifest in passive:
        if RESERVED in manifest.annotations:
            cause = f"Moorage knows of no pods of a {manifest.ref.kind}, so it has nothing to reserve"
            refuse(manifest, cause, f"Describe its pods in a WorkloadKind, or use {DRY_RUN}.", (RESERVED,))
    for hook in hooks:
        refuse(hook.manifest, "a hook holds no room", "Annotate the workloads of its release.", (RESERVED,))
    for workload in workloads:
        for member in workload.members:
            unmatched = tuple(key for key in SAFETY if not switch(workload.manifest, key))
            refuse(member, f"this is placed with {workload.ref}, as one", "Annotate that.", unmatched)
    return problems
