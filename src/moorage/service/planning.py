"""Reads the inputs, runs the engine, and finds objects by the names that users type."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from moorage._api import load
from moorage.delivery.desired_objects import Baseline, Delivery
from moorage.delivery.pruning import precious_among
from moorage.engine.cycle.max_moves import rationed
from moorage.engine.cycle.planner import decide
from moorage.engine.decision import Decision
from moorage.engine.options import Options
from moorage.fleet.files.folder import Folder
from moorage.model.api.inputs import Inputs
from moorage.model.core.errors import InputError, Problem, closest, listed
from moorage.model.core.objects import Ref
from moorage.model.core.warnings import in_order
from moorage.report.summary import Report

Say = Callable[[str], None]

_SHORT_KINDS = {
    "deploy": "deployment", "sts": "statefulset", "ds": "daemonset", "rs": "replicaset", "cj": "cronjob", "po": "pod",
    "ns": "namespace", "pvc": "persistentvolumeclaim", "pv": "persistentvolume", "crd": "customresourcedefinition",
}  # fmt: skip


def read(
    files: Sequence[str], namespace: str, against: Path | None, say: Say, *, may_be_new: bool = False
) -> tuple[Inputs, Folder | None]:
    say("Reading")
    problems: list[Problem] = []
    inputs = folder = None
    try:
        inputs = load(*files, namespace=namespace)
    except InputError as error:
        problems += error.problems
    if against and not may_be_new and not against.is_dir():
        # A mistyped path must not pass for an empty fleet.
        problems.append(Problem(str(against), 0, "", "there is no such folder", "Name the folder that render wrote."))
    elif against:
        try:
            folder = Folder.read(against)
        except InputError as error:
            problems += error.problems
    if problems or inputs is None:
        raise InputError(problems)
    if inputs.feeds:
        import asyncio

        from moorage.fleet.observe.calendar_feeds import fetch_all

        say("Fetching calendars")
        inputs.calendars |= asyncio.run(fetch_all(inputs.feeds))
    return folder.starting_point(inputs) if folder else inputs, folder


def observe(inputs: Inputs, kubeconfig: Path | None, options: Options, say: Say) -> Inputs:
    """The clusters' nodes and use, for a plan whose records and objects are in a folder."""
    import asyncio

    from moorage.fleet.observe.contact import members_of, observed

    async def read_all() -> Inputs:
        async with members_of(inputs, kubeconfig) as members:
            return observed(inputs, members, options.now)

    say("Reading the clusters")
    return asyncio.run(read_all())


def unselected(inputs: Inputs, ref: Ref) -> InputError:
    origin = inputs.workloads[ref].manifest.origin
    remedy = f"Add a PlacementPolicy in {ref.namespace}, or a ClusterPlacementPolicy, whose select matches it."
    return InputError([Problem(origin.file, origin.line(), str(ref), "no policy selects it", remedy)])


def progress_to(say: Say) -> Callable[[int, int], None]:
    say("Planning")
    return lambda done, total: say(f"Planning: {done:,} of {total:,}")


def run(inputs: Inputs, options: Options, say: Say) -> Decision:
    attempt = partial(decide, inputs, progress=progress_to(say))
    decision = attempt(options) if options.max_moves is None else rationed(attempt, options, options.max_moves)
    say("Comparing")
    return decision


def report_of(decision: Decision, delivery: Delivery) -> Report:
    warnings = in_order([*decision.plan.warnings, *delivery.notices])
    return Report(
        decision.plan, delivery.changes, warnings, decision.options.now, decision.explanations, waves=delivery.waves
    )


def find(given: str, among: Collection[Ref], namespace: str, *, flag: str = "") -> Ref:
    """[NAMESPACE/]KIND[.GROUP]/NAME, with the kind in any case, plural or short as kubectl takes it."""
    *scope, kind, name = ["", *given.split("/")] if "/" not in given else given.split("/")
    kind, _, group = kind.lower().partition(".")
    found = [
        ref
        for ref in among
        if ref.name == name
        and _SHORT_KINDS.get(kind, kind) in ("", ref.kind.lower(), f"{ref.kind.lower()}s")
        and group in ("", ref.group)
        and scope in ([], [ref.namespace])
    ]
    found = [ref for ref in found if ref.namespace == namespace] or found
    if len(found) == 1:
        return found[0]
    if found:
        choices = [f"{ref.namespace}/{_with_group(ref)}/{ref.name}" for ref in sorted(found)]
        raise InputError([Problem(flag, 0, "", f'several objects are "{given}"', f"Name one of: {listed(choices)}.")])
    names = sorted({f"{ref.kind}/{ref.name}" for ref in among})
    remedy = (
        f'Did you mean "{match}"?' if (match := closest(given, names)) else f"There are: {listed(names) or 'none'}."
    )
    raise InputError([Problem(flag, 0, "", f'there is no "{given}"', remedy)])


def sparing(
    options: Options, given: Iterable[str] | None, baseline: Baseline, namespace: str
) -> tuple[Options, set[Ref]]:
    """With the objects that --delete names. All others that hold data are spared."""
    precious = precious_among(baseline.values())
    named = {find(name, precious, namespace, flag="--delete") for name in given or ()}
    return replace(options, spared=precious - named), named


def _with_group(ref: Ref) -> str:
    return f"{ref.kind}.{ref.group}" if ref.group else ref.kind
