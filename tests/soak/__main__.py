"""Churn on a sandbox while controllers and a member are killed and frozen: PYTHONPATH=tests python -m soak"""

import argparse
import json
import math
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from builders import cluster, thing
from clusters import Api, eventually
from hubs import HOME, Running, kubeconfig_for, token_of
from soak import audit
from soak.churn import Churn

import moorage
from moorage.sandbox.layout import Settings
from moorage.sandbox.lifecycle import Sandbox

_CLUSTERS = [cluster(name, 64, 3) for name in "ab"]
_LEASE_SECONDS = 8
_PACE_SECONDS = 0.5
_SETTLING_SECONDS = 60
# Kept free of churn at the end, to empty the fleet; and the last of them, to take the sandbox down.
_CLOSING_SECONDS, _TEARDOWN_SECONDS = 70, 10


class FailedError(Exception):
    pass


class Controller(Running):
    def __init__(self, log):
        self.log = log
        flags = ["--kubeconfig", log.with_name("controller"), "--lease", f"{_LEASE_SECONDS}s", "--probe", "1s"]
        with log.open("w") as stream:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "soak.gauged", "controller", *flags, "--listen", "127.0.0.1:0"],
                stdout=subprocess.PIPE,
                stderr=stream,
            )

    def await_lead(self):
        eventually(lambda: self.metric("leader"))

    def vitals(self):
        series = sum(line.startswith("moorage_") for line in self.page("/metrics").splitlines())
        self.process.send_signal(signal.SIGUSR1)
        own, process = json.loads(self.process.stdout.readline()), psutil.Process(self.process.pid)
        outside = {"descriptors": process.num_fds(), "threads": process.num_threads(), "series": series}
        return {"resident": process.memory_info().rss} | own | outside

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Soak:
    """One controller, the veteran, lives through the whole run. Those that are killed take the lead from it first."""

    def __init__(self, folder, seed, stack, pulling):
        self.folder, self.stack, self.random = folder, stack, random.Random(seed)
        self.started, self.faults, self.unsettled = time.monotonic(), Counter(), []
        self.sandbox = Sandbox.up(folder / "sandbox", moorage.load(*_CLUSTERS).targets, Settings())
        stack.callback(self.sandbox.down)
        apis = {name: Api(self.sandbox.kubeconfig, name, "soak") for name in ("hub", "a", "b")}
        tokens = {}
        for name, api in apis.items():
            stack.callback(api.close)
            flags, account = ([], "moorage") if name == "hub" else (["--member"], "moorage-member")
            install = ["-m", "moorage", "install", "--kubeconfig", self.sandbox.kubeconfig, "--context", name, *flags]
            subprocess.run([sys.executable, *install], check=True, capture_output=True)
            eventually(lambda api=api, account=account: api.get("ClusterRole", account).get("rules"))
            tokens[name] = api, token_of(api, account)
        (folder / "controller").write_text(kubeconfig_for({n: t for n, t in tokens.items() if n not in pulling}))
        self.hub, self.members = apis.pop("hub"), apis
        self.hub.create(thing("Namespace", "soak", api="v1", labels={"moorage.dev/fleet": "true"}), *_CLUSTERS)
        self.hub.delete("ConfigMap", "moorage", HOME)
        self.hub.create(thing("ConfigMap", "moorage", api="v1", namespace=HOME, data={"deletionBudget": "100000"}))
        self.agents, self.ended_agents = {}, []
        for name in pulling:
            (folder / f"{name}.own").write_text(kubeconfig_for({name: tokens[name]}))
            join = ["join", name, "--kubeconfig", self.sandbox.kubeconfig, "--kubeconfig-out", folder / f"{name}.hub"]
            subprocess.run([sys.executable, "-m", "moorage", *join], check=True, capture_output=True)
            self.start_agent(name)
        self.churn, self.seen, self.controllers = Churn(self.hub, seed), audit.ObservedWorkload({}, {}), []
        self.churn.populate()
        self.veteran = self.start_controller()

    def run(self, until):
        self.veteran.await_lead()
        self.settle()
        span, start = until - time.monotonic(), time.monotonic()
        # Caches fill, and code is loaded, on first use.
        self.churn_until(start + 0.2 * span, [self.depose_and_kill, self.freeze_member, self.kill_agents])
        first = self.settle()
        self.churn_until(start + 0.55 * span, [self.kill_agents, self.depose_and_kill, self.kill_member])
        # Resident memory is a high-water mark that takes minutes to level off, so it is judged from here.
        first["resident"] = self.settle(first | {"resident": math.inf})["resident"]
        # A new term starts afresh, so only one long term shows what piles up within it.
        for end in (start + 0.78 * span, until):
            self.churn_until(end, [self.freeze_briefly, self.freeze_member, self.freeze_briefly, self.kill_member])
            self.settle(first)
        for name in self.churn.wishes:
            self.churn.remove(name)
        self.settle(first)
        programs = [*self.controllers, *self.agents.values(), *self.ended_agents]
        lines = [line for program in programs for line in program.log.read_text().splitlines()]
        _demand([f"logged: {line}" for line in lines if not line.startswith("{") or "trace" in json.loads(line)])
        self.say(f"passed, with {self.churn.changes} changes and {dict(self.faults)}")

    def start_controller(self):
        self.controllers.append(Controller(self.folder / f"controller-{len(self.controllers)}.log"))
        self.stack.callback(self.controllers[-1].end)
        return self.controllers[-1]

    def start_agent(self, name):
        flags = ["--hub-kubeconfig", self.folder / f"{name}.hub", "--kubeconfig", self.folder / f"{name}.own"]
        log = self.folder / f"agent-{name}-{len(self.ended_agents)}"
        self.agents[name] = Running(log, "member", "--cluster", name, *flags)
        self.stack.callback(self.agents[name].end)

    def kill_agents(self):
        for name, agent in list(self.agents.items()):
            agent.end()
            self.ended_agents.append(agent)
            self.start_agent(name)

    def churn_until(self, end, faults):
        def churn():
            while not stop.wait(_PACE_SECONDS):
                self.churn.step()

        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            churning = pool.submit(churn)
            try:
                while time.monotonic() < end and not churning.done():
                    fault, *rest = faults
                    faults = [*rest, fault]
                    fault()
                    self.faults[fault.__name__] += 1
                    self.watch(min(self.random.uniform(8, 16), end - time.monotonic()))
            finally:
                stop.set()
            churning.result()

    def depose_and_kill(self):
        rival = self.start_controller()
        rival.page("/healthz")
        with self.veteran.frozen():
            rival.await_lead()
            self.watch(self.random.uniform(0, 4))
        self.watch(self.random.uniform(0, 4))
        rival.end()
        self.veteran.await_lead()

    def freeze_briefly(self):
        with self.veteran.frozen():
            time.sleep(self.random.uniform(0.5, _LEASE_SECONDS / 4))

    def freeze_member(self):
        self._break_member(self.sandbox.freeze)

    def kill_member(self):
        self._break_member(self.sandbox.stop)

    def _break_member(self, how):
        """Always b: one that is back takes no new work for a minute, and a must take it."""
        plane = self.sandbox.plane("b")
        how(plane)
        time.sleep(self.random.uniform(1, 8))
        self.sandbox.start(plane)

    def look(self):
        before, self.seen = self.seen, eventually(lambda: audit.sight(self.hub, self.members))
        _demand(audit.losses(self.churn.wishes, before, self.seen))

    def watch(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 2))
            self.look()

    def settle(self, first=None):
        """Waits until the fleet is as declared, and the veteran no bigger than at `first`."""
        self.churn.roam("a")
        deadline, wishes = time.monotonic() + _SETTLING_SECONDS, self.churn.wishes
        while True:
            self.look()
            faults = audit.differences(wishes, self.seen) or audit.stray_pods(wishes, self.members)
            if not faults:
                vitals = self.veteran.vitals()
                faults = audit.growth(first or vitals, vitals)
            if not faults:
                self.unsettled = []
                self.say(f"settled after {self.churn.changes} changes: {vitals}")
                return vitals
            if time.monotonic() > deadline:
                _demand(faults)
            self.unsettled = faults
            time.sleep(1)

    def say(self, text):
        print(f"{time.monotonic() - self.started:4.0f}s {text}", flush=True)


def _demand(faults):
    if faults:
        raise FailedError("\n".join(faults))


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--minutes", type=int, choices=range(3, 11), default=10, help="for the whole run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pulling", nargs="*", choices="ab", default=["a"], help="the members that pull")
    options = parser.parse_args()
    end, folder, soak = time.monotonic() + 60 * options.minutes, Path(tempfile.mkdtemp(prefix="moorage-soak-")), None

    def interrupt(number, _):
        raise FailedError("\n".join([f"ended by {signal.Signals(number).name}", *getattr(soak, "unsettled", ())]))

    for number in (signal.SIGALRM, signal.SIGTERM):
        signal.signal(number, interrupt)
    signal.alarm(60 * options.minutes - _TEARDOWN_SECONDS)
    try:
        with ExitStack() as stack:
            try:
                soak = Soak(folder, options.seed, stack, options.pulling)
                soak.run(until=end - _CLOSING_SECONDS)
            finally:
                signal.alarm(0)
    except FailedError as error:
        sys.exit(f"{error}\nFailed with --seed {options.seed}. The controllers' logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
