"""Shows a decision as the clusters get it that are to have another revision than the inputs describe."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec import structs

from moorage.delivery.rollouts.applications import Application
from moorage.delivery.rollouts.revisions import UNKNOWN, UNSTAGED, Revision, RevisionStore
from moorage.engine.decision import Decision
from moorage.engine.inputs.resolver import Resolver
from moorage.engine.result.assignments import Assignment
from moorage.model.api.overrides import Override
from moorage.model.core import annotations, catalog
from moorage.model.core.errors import InputError
from moorage.model.core.objects import Manifest, Ref, dig, with_value
from moorage.model.workloads.hooks import Hook, is_hook, read_hook
from moorage.model.workloads.workload import Workload, read_workload

# These decide what follows, and so belong to the revision. The others steer Moorage now.
_OF_REVISION = (annotations.FOLLOW, annotations.FOLLOWERS)


@dataclass(frozen=True)
class View:
    """For clusters that are to have the same revisions."""

    clusters: frozenset[str]
    resolver: Resolver
    assignments: Mapping[Ref, Assignment]
    removed: frozenset[Ref]

    def of(self, decision: Decision) -> Decision:
        options = replace(decision.options, deleted=decision.options.deleted | self.removed)
        return replace(decision, resolver=self.resolver, assignments=self.assignments, options=options)


class Staging(NamedTuple):
    views: Sequence[View]
    # The workloads that a change takes out of their release. They run until all of that change has worked.
    replaced: frozenset[Ref]


@dataclass(eq=False)
class _Earlier:
    """One application at one revision. A workload that is None there is left as it is."""

    assignments: dict[Ref, Assignment | None] = field(default_factory=dict)
    passive: dict[Ref, Manifest] = field(default_factory=dict)
    hooks: dict[Ref, Hook] = field(default_factory=dict)
    overrides: dict[Ref, Override] = field(default_factory=dict)
    # The inputs' objects that it lacks, and those of them that a rollout has brought.
    lacking: list[Ref] = field(default_factory=list)
    added: set[Ref] = field(default_factory=set)


class Views:
    def __init__(self, decision: Decision, applications: Sequence[Application], store: RevisionStore) -> None:
        self._decision, self._applications, self._store = decision, applications, store
        self._earlier: dict[tuple[Application, Revision], _Earlier] = {}
        self._views: dict[Hashable, View] = {}
        self._users: dict[Ref, list[Application]] = {}

    def current(self) -> Staging:
        """By the applications' states as they are now."""
        lagging: dict[str, list[tuple[int, Application, Revision]]] = {}
        replaced: set[Ref] = set()
        for application in self._applications:
            for name in application.unseen:
                lagging.setdefault(name, []).append((0, application, UNKNOWN))
            if (state := application.state).is_settled:
                continue
            stable = self._store.get(state.stable)
            replaced |= {
                r for part in (stable, *stable.by_cluster.values()) for r in part.uses if application.absent.get(r)
            }
            for name in application.present_on - self._decision.resolver.missing:
                if (digest := state.revision_on(name)) != state.inputs:
                    entry = state.note(digest).time, application, self._store.get(digest).on(name)
                    lagging.setdefault(name, []).append(entry)
        alike: dict[tuple[tuple[tuple[Application, Revision], ...], frozenset[Ref]], set[str]] = {}
        for name, entries in lagging.items():
            # Where two applications disagree about an object that they share, the older revision comes last, and wins.
            revisions = tuple(entry[1:] for entry in sorted(entries, key=lambda entry: -entry[0]))
            alike.setdefault((revisions, self._needed_anyway(name, revisions)), set()).add(name)
        self._views = {key: self._views.get(key) or self._view(*key) for key in alike}
        views = [replace(self._views[key], clusters=frozenset(names)) for key, names in alike.items()]
        return Staging(views, frozenset(replaced))

    def _needed_anyway(self, cluster: str, revisions: Sequence[tuple[Application, Revision]]) -> frozenset[Ref]:
        """The objects that are new to these applications, and that another one uses on this cluster."""
        lacking = [ref for pair in revisions for ref in self._at(*pair).lacking]
        if lacking and not self._users:
            for application in self._applications:
                for ref in application.current.items:
                    self._users.setdefault(ref, []).append(application)
        behind = {application for application, _ in revisions} if lacking else set()
        return frozenset(
            ref
            for ref in lacking
            if any(user not in behind and cluster in user.present_on for user in self._users[ref])
            or any(ref in revision.items for _, revision in revisions)
        )

    def _view(self, revisions: Iterable[tuple[Application, Revision]], needed: frozenset[Ref]) -> View:
        decision, parts = self._decision, [self._at(*pair) for pair in revisions]
        inputs, assignments, removed = decision.inputs, dict(decision.assignments), set[Ref]()
        workloads, passive, hooks = dict(inputs.workloads), dict(inputs.passive), dict(inputs.hooks)
        overrides: dict[Ref, Override] = {}
        for part in parts:
            for ref in (ref for ref in part.lacking if ref not in needed):
                if hooks.pop(ref, None) is None and ref in passive:
                    passive[ref] = _with_annotations(
                        passive[ref], passive[ref].annotations | {annotations.HOLD: "true"}
                    )
                if ref in part.added:
                    passive.pop(ref, None)
                    removed.add(ref)
        for part in parts:
            passive |= part.passive
            hooks |= part.hooks
            overrides |= part.overrides
            for ref, assignment in part.assignments.items():
                if assignment:
                    assignments[ref], workloads[ref] = assignment, assignment.workload
                else:
                    del assignments[ref], workloads[ref]
        revised = replace(inputs, workloads=workloads)
        if any(part.passive or part.hooks or part.lacking for part in parts):
            revised = replace(revised, passive=passive, hooks=hooks)
        resolver = decision.resolver.for_revisions(revised, overrides)
        return View(frozenset(), resolver, assignments, frozenset(removed - passive.keys() - hooks.keys()))

    def _at(self, application: Application, revision: Revision) -> _Earlier:
        if (application, revision) not in self._earlier:
            self._earlier[application, revision] = self._thawed(application, revision)
        return self._earlier[application, revision]

    def _thawed(self, application: Application, revision: Revision) -> _Earlier:
        inputs, earlier = self._decision.inputs, _Earlier()
        for assignment in application.workloads:
            workload = earlier_workload(assignment.workload, revision)
            if workload and self._is_incomplete(workload, assignment.workload, revision, application):
                workload = None
            earlier.assignments[assignment.workload.ref] = (
                _with_workload(assignment, workload, revision) if workload else None
            )
        own = {m.ref for a in earlier.assignments.values() if a for m in (a.workload.manifest, *a.workload.members)}
        for ref in dict.fromkeys(ref for workload in earlier.assignments for ref in revision.uses.get(workload, ())):
            item, current = revision.items[ref], application.current.items.get(ref)
            now = inputs.hooks[ref].manifest if ref in inputs.hooks else inputs.passive.get(ref)
            if current and current.manifest is now and current.digest == item.digest:
                continue
            manifest = _steered_as(item.manifest, now)
            if item.rules or self._decision.resolver.rules_of(manifest):
                earlier.overrides[ref] = item.override
            if is_hook(manifest):
                earlier.hooks[ref] = self._hook(manifest)
            # A right that has been deleted is never given again.
            elif not (ref in own or ref in revision.uses) and (now or ref.group != catalog.RBAC):
                earlier.passive[ref] = manifest
        unstaged = (ref for a in application.workloads for ref in application.followers_of(a) if ref.type in UNSTAGED)
        graph = self._decision.resolver.graph(None)
        early = {found for ref in unstaged for found in graph.of_object(ref, cluster_wide=True).found}
        # What it names and never had is no change from it, and without that its pods cannot start.
        early.update(*(graph.named_by(found.workload).found for found in earlier.assignments.values() if found))
        earlier.lacking = [ref for ref in application.current.items if ref not in revision.items and ref not in early]
        earlier.lacking = [ref for ref in earlier.lacking if ref in inputs.passive or ref in inputs.hooks]
        earlier.added = {ref for ref in earlier.lacking if ref.digest in application.state.added}
        return earlier

    def _is_incomplete(self, earlier: Workload, now: Workload, revision: Revision, application: Application) -> bool:
        """Whether it is overtaken, and alone names a follower that was gone again before Moorage saw it."""
        state = application.state
        if revision.digest in (state.stable, state.target) or revision.digest not in state.clusters.values():
            return False
        stable = earlier_workload(now, self._store.get(state.stable)) or now
        known = {found.ref for workload in (now, stable) for found in workload.references} | revision.items.keys()
        missing = self._decision.resolver.graph(None).named_by(earlier).missing
        return any(ref not in known and ref.type not in UNSTAGED for ref, _ in missing)

    def _hook(self, manifest: Manifest) -> Hook:
        kind = self._decision.inputs.kinds.get(manifest.ref.type)
        workload = read_workload(manifest, kind) if kind and kind.components else None
        return structs.replace(read_hook(manifest), workload=workload)


def earlier_workload(now: Workload, revision: Revision) -> Workload | None:
    """With today's counts. None if the revision lacks it, or its WorkloadKind cannot read it any more."""
    if now.ref not in revision.uses:
        return None
    written = {manifest.ref: manifest for manifest in (now.manifest, *now.members)}
    member_kinds = {(spec.group, spec.kind) for spec in now.kind.members}
    refs = [ref for ref in revision.uses[now.ref] if ref.type in member_kinds and _is_member(ref, now, revision)]
    manifests = {ref: _steered_as(revision.items[ref].manifest, written.get(ref)) for ref in (now.ref, *refs)}
    with suppress(InputError):
        counts = {c.name: dig(written[c.holder].body, c.pointer) for c in now.components if c.pointer}
        for component in read_workload(manifests[now.ref], now.kind, [manifests[ref] for ref in refs]).components:
            if component.pointer and component.name in counts:
                holder = manifests[component.holder]
                body = with_value(holder.body, component.pointer, counts[component.name])
                manifests[component.holder] = Manifest(holder.ref, body, holder.origin)
        return read_workload(manifests[now.ref], now.kind, [manifests[ref] for ref in refs])
    return None


def _is_member(ref: Ref, workload: Workload, revision: Revision) -> bool:
    owner, labels = revision.items[workload.ref].manifest, revision.items[ref].manifest.labels
    return any(
        labels.get(spec.label) == workload.ref.name if spec.label else dig(owner.body, spec.name or "") == ref.name
        for spec in workload.kind.members
        if (spec.group, spec.kind) == ref.type
    )


def _with_workload(assignment: Assignment, workload: Workload, revision: Revision) -> Assignment:
    policy, restarts = assignment.policy, workload.ref in revision.restarting
    if restarts != policy.spec.rollout.restart_on_config_change:
        rollout = structs.replace(policy.spec.rollout, restart_on_config_change=restarts)
        policy = structs.replace(policy, spec=structs.replace(policy.spec, rollout=rollout))
    return structs.replace(assignment, workload=workload, policy=policy)


def _steered_as(earlier: Manifest, now: Manifest | None) -> Manifest:
    """A hold or an adoption is an order for today."""
    orders = {key for key in annotations.STEERING if key not in _OF_REVISION or key not in earlier.annotations}
    kept = {key: value for key, value in earlier.annotations.items() if key not in orders}
    wanted = kept | {key: value for key, value in (now.annotations if now else {}).items() if key in orders}
    return earlier if wanted == earlier.annotations else _with_annotations(earlier, wanted)


def _with_annotations(manifest: Manifest, wanted: Mapping[str, str]) -> Manifest:
    return Manifest(manifest.ref, with_value(manifest.body, "/metadata/annotations", wanted or None), manifest.origin)
