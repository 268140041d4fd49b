"""The promises, checked around every write that a controller makes."""

import base64
import json
import logging
import zlib
from asyncio import get_running_loop
from collections import Counter
from contextlib import contextmanager

from simulation.world import GPUS, SHARDS, SLOTS

from moorage.fleet.pull.names import PREFIX
from moorage.model.core.objects import dig, dig_all

SECRET = "aHVudGVyMg=="


def _brief(spec):
    return {
        key: {t["name"]: t["replicas"] for t in value} if isinstance(value, list) else value
        for key, value in spec.items()
    }


def is_ours(body):
    return bool(body["metadata"].get("managedFields"))


def available(world, name):
    """Ready pods that their Deployments, as they now stand, will keep."""
    total = 0
    for server in world.members.values():
        copy = server.get("deployments", "shop", name)
        if copy and is_ours(copy) and "deletionTimestamp" not in copy["metadata"]:
            pods = (
                p
                for p in server.objects["pods"].values()
                if p["metadata"]["labels"]["owner"] == copy["metadata"]["uid"]
            )
            total += min(
                copy["spec"]["replicas"], sum("status" in p and "deletionTimestamp" not in p["metadata"] for p in pods)
            )
    return total


def named_by(pod_spec):
    for plural, field in (("configmaps", "configMapRef"), ("secrets", "secretRef")):
        yield from ((plural, name) for name in dig_all(pod_spec, f"/containers/*/envFrom/*/{field}/name"))


class Promises:
    """`least` is, for each workload, the fewest replicas that its owner has asked for."""

    def __init__(self):
        self.world, self.least, self.recorded, self.writes = None, {}, set(), []
        # A creation can have no precondition, so one that a deposed leader had under way lands. By UID, their records.
        self.latecomers = {}
        # So does its write to a record that its successor has not touched, though that may have given the slot away.
        self.has_late_tenant = False
        # Each workload's recorded targets, the counts to which it was last simply scaled down, and what was available
        # when its targets last changed.
        self.targets, self.scaled_down, self.had = {}, {}, {}
        # The workloads that have only ever been dry runs or reserved, and where each stateful one may leave.
        self.unstarted, self.released = set(), {}

    @contextmanager
    def __call__(self, server, request, *, is_late):
        plural, namespace, name, _ = server.route(request.path)
        old, before = server.get(plural, namespace, name), available(self.world, name)
        if plural != "leases":
            self.writes.append((server.name, request.method, plural, name))
        yield
        if plural in ("deployments", "configmaps", "placements") and not request.path.endswith("/status"):
            shown = json.loads(request.body).get("spec", {})
            shown = {key: shown[key] for key in ("replicas", "targets", "retiring", "removed") if key in shown}
            logging.info(
                "%.2f %s: %s %s %s", get_running_loop().time(), server.name, request.method, name, _brief(shown)
            )
        name = name or json.loads(request.body)["metadata"].get("name")
        new = server.get(plural, namespace, name)
        if is_late and new and not old and plural in ("deployments", "placements"):
            self.latecomers[new["metadata"]["uid"]] = name if plural == "placements" else f"{name}-deployment"
        self.has_late_tenant |= is_late and plural == "placements" and name.endswith("-tenant")
        if server is self.world.hub:
            assert (
                plural in ("leases", "events", "placements", "rolloutapprovals", "rolloutrequests")
                or namespace.startswith(("moorage-system", PREFIX))
                or request.path.endswith("/status")
            )
            assert SECRET.encode() not in request.body, "a Secret's value left its object"
            if plural == "configmaps" and namespace.startswith(PREFIX):
                chunks = (chunk for key, chunk in new["binaryData"].items() if key != "index")
                assert all(SECRET.encode() not in zlib.decompress(base64.b64decode(chunk)) for chunk in chunks)
            self._note_records()
            return
        assert not old or is_ours(old) or plural == "pods", f"somebody else's {name} was written to"
        assert new is not old, f"{name} was written though nothing differed"
        if request.method == "DELETE":
            assert plural != "namespaces"
            assert json.loads(request.body)["preconditions"]["uid"] == old["metadata"]["uid"]
        is_early = namespace == "shop" and name.partition("-")[0] in self.unstarted
        assert not is_early, f"{name} was shipped before its workload started"
        if plural == "deployments" and namespace == "shop":
            is_released = name not in self.released or server.name in self.released[name]
            assert is_released or request.method != "DELETE", f"{name} left {server.name} before its data"
            intent = "retiring" if request.method == "DELETE" else "targets"
            assert (name, intent, server.name) in self.recorded or (old and intent == "targets"), (
                f"{name}: no record of {intent}"
            )
            assert list(new["spec"]["template"]["metadata"]) == ["labels"], "a pod template was stamped"
            least = min(
                before, self._owed(server, name, None if request.method == "DELETE" else new["spec"]["replicas"])
            )
            assert available(self.world, name) >= least, f"{name} dipped on {server.name}, late: {is_late}"
        self._check_followers(server)

    def _owed(self, server, name, count):
        if name in self.scaled_down and (self.scaled_down[name][server.name] == count or not self.had[name]):
            return min(1, self.had[name], self.least[name])  # A plain scale-down waits for no more.
        if not all(self.world.members[t].get("deployments", "shop", name) for t in self.targets.get(name, ())):
            return min(
                self.had.get(name, 0), self.least[name]
            )  # A copy that cannot be delivered holds up no even exchange.
        return self.least[name]

    def _note_records(self):
        gpus, slots = Counter(), Counter()
        for record in self.world.hub.objects["placements"].values():
            name = record["spec"]["workload"]["name"]
            for field in ("targets", "retiring"):
                self.recorded |= {(name, field, entry["name"]) for entry in record["spec"].get(field, ())}
            targets = Counter({t["name"]: t["replicas"] for t in record["spec"]["targets"]})
            if targets != (earlier := self.targets.get(name, Counter())):
                self.had[name] = available(self.world, name)
                self.scaled_down.pop(name, None)
                if targets < earlier and not ("retiring" in record["spec"] and self.had[name]):
                    self.scaled_down[name] = targets
            self.targets[name] = targets
            gpus.update(targets if name.startswith("gpu") else ())
            slots.update({shard: targets[shard] for shard in SHARDS})
        assert self.has_late_tenant or max(slots.values(), default=0) <= SLOTS, "a slot was promised twice"
        assert max(gpus.values(), default=0) <= GPUS, "room was promised twice"

    def _check_followers(self, server):
        copies = {body["metadata"]["uid"]: body for body in server.objects["deployments"].values() if is_ours(body)}
        copies = {uid: body for uid, body in copies.items() if uid not in self.latecomers}
        specs = [pod["spec"] for pod in server.objects["pods"].values() if pod["metadata"]["labels"]["owner"] in copies]
        specs += [
            dig(body, "/spec/template/spec") for body in copies.values() if "deletionTimestamp" not in body["metadata"]
        ]
        for spec in specs:
            for plural, name in named_by(spec):
                assert server.get(plural, "shop", name), f"{name} is missing on {server.name}, and is needed"
