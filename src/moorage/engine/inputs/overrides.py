"""Applies override policies, to give each object as a target gets it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from typing import NamedTuple

import msgspec

from moorage.engine.arrays import Mask
from moorage.engine.fleet import Fleet
from moorage.model.api.inputs import Inputs
from moorage.model.api.overrides import Override, Rule
from moorage.model.core.errors import FieldError, InputError, InvalidFieldsError
from moorage.model.core.objects import Json, Manifest, Ref, dig, natural, with_value
from moorage.model.workloads.passive import decoded
from moorage.model.workloads.workload import Workload, read_workload

# Each rule copies the whole object.
_FEW_EDITS, _MOST_BYTES = 10, 32 * 2**20
_UNTOUCHED = "moorage.dev/untouched"


class _Edit(NamedTuple):
    override: Override
    position: int
    rule: Rule
    targets: Mask
    # Whether it can change room or followers. The others wait until a copy is made, which keeps planning fast.
    structural: bool


class Variants:
    def __init__(self, inputs: Inputs, fleet: Fleet) -> None:
        self._inputs, self._fleet = inputs, fleet
        ordered = sorted(inputs.overrides, key=lambda o: (o.manifest.ref.namespace, natural(o.manifest.ref.name)))
        self._edits = [edit for override in ordered for edit in self._edits_in(override)]
        self._pinned: dict[Ref, list[int]] = {}
        # Each entry starts with what it was made from, and holds only for that: a controller sees objects change.
        self._selecting: dict[Ref, tuple[Manifest, list[int]]] = {}
        self._objects: dict[tuple[Ref, tuple[int, ...]], tuple[Manifest, Manifest]] = {}
        self._workloads: dict[tuple[Ref, tuple[int, ...]], tuple[Workload, Workload]] = {}
        self._find_views()

    def rules_of(self, manifest: Manifest) -> list[Json]:
        """As they were written, for whichever targets."""
        edits = (self._edits[number] for number in self._edits_of(manifest)) if self._edits else ()
        return [edit.override.manifest.body["spec"]["rules"][edit.position] for edit in edits]

    def pinning(self, overrides: Mapping[Ref, Override]) -> "Variants":
        """The same, but each of these objects gets all the rules of its own override, and no others."""
        pinned = copy(self)
        pinned._edits, pinned._pinned = list(self._edits), {}
        pinned._selecting, pinned._objects, pinned._workloads = {}, {}, {}
        for ref, override in overrides.items():
            first = len(pinned._edits)
            pinned._edits += self._edits_in(override)
            pinned._pinned[ref] = list(range(first, len(pinned._edits)))
        if any(edit.structural for edit in pinned._edits[len(self._edits) :]):
            pinned._find_views()
        return pinned

    def _edits_in(self, override: Override) -> Iterator[_Edit]:
        for index, rule in enumerate(override.spec.rules):
            is_structural = bool(rule.merge or rule.patch or rule.env)
            yield _Edit(override, index, rule, self._fleet.matching(rule.targets), is_structural)

    def _find_views(self) -> None:
        structural = [number for number, edit in enumerate(self._edits) if edit.structural]
        # Targets with the same view have the same structural edits, and so the same followers.
        self.view_of = [self._at(structural, target) for target in range(self._fleet.size)]
        self._any_structural = bool(structural)

    def _at(self, edits: Iterable[int], target: int) -> tuple[int, ...]:
        return tuple(number for number in edits if self._edits[number].targets[target])

    def _edits_of(self, manifest: Manifest) -> list[int]:
        if manifest.ref in self._pinned:
            return self._pinned[manifest.ref]
        if (found := self._selecting.get(manifest.ref)) is None or found[0] is not manifest:
            found = self._selecting[manifest.ref] = (
                manifest,
                [
                    number
                    for number, edit in enumerate(self._edits)
                    if edit.override.manifest.ref.namespace in ("", manifest.ref.namespace)
                    and any(entry.matches(manifest) for entry in edit.override.spec.select)
                ],
            )
        return found[1]

    def object_at(self, manifest: Manifest, target: int) -> Manifest:
        """Raises InputError."""
        edits = self._at(self._edits_of(manifest), target) if self._edits else ()
        if not edits:
            return manifest
        if (found := self._objects.get((manifest.ref, edits))) is None or found[0] is not manifest:
            edited, handled = manifest, 0
            for override, index, rule, *_ in (self._edits[number] for number in edits):
                try:
                    if (
                        len(edits) > _FEW_EDITS
                        and (handled := handled + len(msgspec.json.encode(edited.body))) > _MOST_BYTES
                    ):
                        cause = (
                            f"the size of {manifest.ref} times its rules passes the limit of {_MOST_BYTES // 2**20} MiB"
                        )
                        raise FieldError(cause, "Put several edits into one rule.")
                    edited = rule.applied(edited, self._inputs.kinds.get(manifest.ref.type))
                    edited = decoded(edited)
                except FieldError as fault:
                    raise InputError(override.manifest.problems(fault.under("spec", "rules", index))) from None
                except InvalidFieldsError as error:
                    raise self._blame(InputError(manifest.problems(error)), edits) from None
            found = self._objects[manifest.ref, edits] = manifest, edited
        return found[1]

    def overridden(self, manifest: Manifest, target: int, pointers: Collection[str]) -> set[str]:
        """Those of the fields that an override sets or removes on this target, even if to the value that they had."""
        edits = self._at(self._structural([manifest]), target) if self._any_structural and pointers else ()
        if not edits:
            return set()
        body = manifest.body
        for pointer in pointers:
            body = with_value(body, pointer, _UNTOUCHED)
        probe = Manifest(manifest.ref, body, manifest.origin)
        try:
            for number in edits:
                probe = self._edits[number].rule.applied(probe, self._inputs.kinds.get(manifest.ref.type))
        except FieldError:  # A patch tests one of these fields.
            edited = self.object_at(manifest, target).body
            return {pointer for pointer in pointers if dig(edited, pointer) != dig(manifest.body, pointer)}
        return {pointer for pointer in pointers if dig(probe.body, pointer) != _UNTOUCHED}

    def _structural(self, manifests: Iterable[Manifest]) -> list[int]:
        return sorted({n for manifest in manifests for n in self._edits_of(manifest) if self._edits[n].structural})

    def workload_at(self, workload: Workload, target: int) -> Workload:
        """Right in all that bears on room and followers. A copy's content comes from `object_at`."""
        if not self._any_structural:
            return workload
        edits = self._at(self._structural((workload.manifest, *workload.members)), target)
        if not edits:
            return workload
        if (found := self._workloads.get((workload.ref, edits))) is None or found[0] is not workload:
            manifest, *members = (self.object_at(m, target) for m in (workload.manifest, *workload.members))
            try:
                found = self._workloads[workload.ref, edits] = workload, read_workload(manifest, workload.kind, members)
            except InputError as error:
                raise self._blame(error, edits) from None
        return found[1]

    def _blame(self, error: InputError, edits: tuple[int, ...]) -> InputError:
        """The object was sound before the overrides, so the fault is theirs."""
        override, index, *_ = self._edits[edits[-1]]
        faults = [
            FieldError(f"this breaks {p.object}: {p.cause}", p.remedy, "spec", "rules", index) for p in error.problems
        ]
        return InputError(override.manifest.problems(InvalidFieldsError(faults)))

    def alike(self, manifests: Iterable[Manifest], among: Mask) -> Iterator[tuple[int, Mask]]:
        """Sets of targets on which these objects come out the same, each with one of its targets."""
        edits = self._structural(manifests) if self._any_structural else []
        rest = among.copy()
        while rest.any():
            target = int(rest.argmax())
            same = rest.copy()
            for number in edits:
                same &= self._edits[number].targets == self._edits[number].targets[target]
            yield target, same
            rest &= ~same

    def differ(self, manifests: Iterable[Manifest]) -> bool:
        return self._any_structural and bool(self._structural(manifests))
