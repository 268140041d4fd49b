"""How well the planner agrees with the real kube-scheduler, on seeded random clusters and pods."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from figures import report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from builders import ZONE, as_list, group, thing
from clusters import Api
from differential import RACK, single_pods, whole_plan

import moorage
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

# Seeds run side by side. With a node in every domain that stays empty, none depends on another's nodes.
GROUPS = [group(1, 1, zone, labels={ZONE: zone, RACK: rack}) for zone, rack in zip("xyz", "pqp", strict=True)]


def of_single_pods(sandbox: Sandbox, seed: int) -> tuple[int, int, int]:
    with closing(Api(sandbox.kubeconfig, "a", f"single-{seed}")) as api:
        verdicts = single_pods(seed, api)
    differing = [(pod, placed, is_bound) for pod, placed, is_bound in verdicts if is_bound == bool(placed.unplaced)]
    for pod, placed, is_bound in differing:
        print(f"seed {seed}: bound is {is_bound}: {placed.reason}: {json.dumps(pod)}", file=sys.stderr)
    return len(verdicts), sum(is_bound for *_, is_bound in verdicts), len(differing)


def of_a_plan(sandbox: Sandbox, load: float, seed: int) -> tuple[int, int]:
    def apply(objects: list[dict[str, object]]) -> object:
        flags = ["--yes", "--timeout", "0", "--fleet", f"plan-{seed}", "--kubeconfig", str(sandbox.kubeconfig)]
        flags += ["--state", str(sandbox.folder.parent / f"{seed}.json")]
        words = [sys.executable, "-m", "moorage", "apply", "-f", "-", "-o", "json", *flags]
        text = json.dumps(as_list([thing("Cluster", "a", {}), *objects]))
        done = subprocess.run(words, input=text, capture_output=True, text=True)
        if not done.stdout:
            print(f"seed {seed}: {done.stderr}", file=sys.stderr)
        return json.loads(done.stdout)

    with closing(Api(sandbox.kubeconfig, "a", f"plan-{seed}")) as api:
        planned, pending = whole_plan(seed, api, apply, load)
    for rule, count in pending.items():
        print(f"seed {seed}: {count} of {planned} pending: {rule}", file=sys.stderr)
    return planned, pending.total()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--single", type=int, default=200, help="seeds, each with 12 single pods")
    parser.add_argument("--plans", type=int, default=100, help="seeds, each with one whole plan")
    parser.add_argument("--load", type=float, default=0.9)
    options = parser.parse_args()

    def total(measure: Callable[[int], tuple[int, ...]], seeds: int, at_once: int) -> list[int]:
        with ThreadPoolExecutor(at_once) as pool:
            return list(map(sum, zip(*pool.map(measure, range(options.first, options.first + seeds)), strict=True)))

    with tempfile.TemporaryDirectory() as folder:
        targets = moorage.load(thing("Cluster", "a", {"nodeGroups": GROUPS})).targets
        sandbox = Sandbox.up(Path(folder, "sandbox"), targets, Settings())
        try:
            if options.single:
                pods, bound, differing = total(partial(of_single_pods, sandbox), options.single, 6)
                report(f"Single pods on which the two agree; {bound:,} were bound", f"{pods - differing:,} of {pods:,}")
            if options.plans:
                planned, pending = total(partial(of_a_plan, sandbox, options.load), options.plans, 3)
                share = f"{planned - pending:,} of {planned:,} ({1 - pending / planned:.1%})"
                report(f"Planned replicas that kube-scheduler binds, at {options.load:.0%} load", share)
        finally:
            sandbox.down()


if __name__ == "__main__":
    main()
