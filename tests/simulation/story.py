"""One seed: what a fleet's users do, with and without what goes wrong meanwhile.

`PYTHONPATH=tests python -m simulation.story FIRST [COUNT] [-w] [-p] [-v]` runs seeds, and replays one that failed. With
`-w` the users are those of whims.py and callers.py, with `-a` the administrator of chores.py, and with `-r` they roll
out the releases of releasing.py. With `-p`, except under `-a`, one to three of the members pull.
"""

import asyncio
import hashlib
import logging
import os
import random
import sys
from collections import Counter

from builders import config_map, container, deployment, policy, thing
from simulation import chores, releasing
from simulation.callers import Callers
from simulation.promises import SECRET, Promises, is_ours
from simulation.whims import Whims
from simulation.world import MEMBERS, PULLING, SHOP, World, run, set_up

from moorage.kube.tasks import stop
from moorage.model.core.objects import dig

ODDS = {"crash": 0.03, "freeze": 0.02, "lost reply": 0.06, "stale list": 0.15, "lag": 0.03, "dropped events": 0.015}
FAULTS = (*ODDS, "partition", "impostor", "recreation")


def placing(dice, name, replicas):
    """A policy that leads to one placement, by whatever way it is reached."""
    spec = {"select": [{"kind": "Deployment", "name": name}], "failover": dice.choice([None, {"after": "20s"}]), **SHOP}
    divide = dice.choice(["Single", "Duplicate", "Weighted"])
    if divide != "Weighted":
        return policy(divide, name, targets={"names": dice.sample(MEMBERS, 1 if divide == "Single" else 2)}, **spec)
    shares = Counter(dice.choices(dice.sample(MEMBERS, 2), k=replicas))
    return policy(divide, name, preferences=[{"names": [n], "min": count} for n, count in shares.items()], **spec)


def workload(name, replicas, release):
    names = [{"configMapRef": {"name": f"{name}-{release}"}}, {"secretRef": {"name": "shared"}}]
    return config_map(f"{name}-{release}", **SHOP), deployment(
        name, replicas, pod={"containers": [container(envFrom=names)]}, **SHOP
    )


async def use(world, promises, dice):
    hub, apps = world.hub, {}
    world.put(hub, thing("Secret", "shared", api="v1", data={"k": SECRET}, **SHOP))
    world.put(
        hub,
        policy(
            "Weighted",
            "gpu",
            select=[{"labelSelector": {"matchLabels": {"gpu": "x"}}}],
            targets={"names": ["a"]},
            **SHOP,
        ),
    )
    for turn in range(9):
        name = dice.choice(["w1", "w2", "w3"])
        action = dice.choice(["move", "move", "release", "scale", "delete"]) if name in apps else "create"
        replicas, release = apps.get(name, (dice.randint(1, 4), 0))
        replicas, release = dice.randint(1, 5) if action == "scale" else replicas, release + (action == "release")
        promises.least[name] = 0 if action == "delete" else min(replicas, promises.least.get(name, replicas))
        if action == "delete":
            await world.until(lambda n=name: dig(hub.get("placements", "shop", f"{n}-deployment"), "/status/witness"))
            world.remove(hub, workload(name, *apps.pop(name))[1])
        else:
            if action != "release":
                world.put(hub, placing(dice, name, replicas))
            apps[name] = replicas, release
            world.put(hub, *workload(name, replicas, release))
        if turn in (2, 3):
            promises.least[f"gpu{turn}"] = 2
            pod = {"containers": [container(0, resources={"limits": {"example.com/gpu": "1"}})]}
            world.put(hub, deployment(f"gpu{turn}", 2, pod=pod, labels={"gpu": "x"}, **SHOP))
        await world.pass_time(dice.choice([0.1, 1, 4, 12]))


async def disturb(world, promises, dice, faults):
    while faults:
        await asyncio.sleep(dice.uniform(2, 15))
        fault, name = dice.choice(faults), dice.choice(["w1", "w2", "w3"])
        member = world.members[dice.choice(MEMBERS)]
        if fault == "partition":
            world.struck.add(fault)
            world.partitioned = set(dice.sample([*MEMBERS, "hub"], dice.choice([1, 1, 2, 3])))
            try:
                await asyncio.sleep(dice.uniform(3, 50))
            finally:
                world.partitioned = set()
        elif fault == "recreation" and (old := world.hub.get("deployments", "shop", name)):
            world.struck.add(fault)
            promises.least[name] = 0
            world.remove(world.hub, old)
            world.put(world.hub, old)
        elif fault == "impostor" and (old := member.get("deployments", "shop", name)):
            world.struck.add(fault)
            promises.least[name] = 0
            world.remove(member, old)
            world.put(member, impostor := deployment(name, labels=old["metadata"]["labels"], **SHOP))
            try:
                await asyncio.sleep(dice.uniform(3, 30))
            finally:
                assert not is_ours(member.get("deployments", "shop", name))
                world.remove(member, impostor)


def remove_orphans(world, names):
    """As the manual tells a person to. Only a late creation may leave one."""
    found = (world.hub.get("placements", "shop", name) for name in sorted(set(names)))
    orphans = [body for body in found if body and dig(body, "/status/state") == "Orphaned"]
    world.put(world.hub, *(body | {"spec": body["spec"] | {"removed": True}} for body in orphans))
    return bool(orphans)


def end_state(world):
    state = Counter()
    for server in world.members.values():
        for (_, name), body in server.objects["deployments"].items():
            state[server.name, name[:3], str(body["spec"]["template"]["spec"])] += body["spec"]["replicas"]
        followers = (key for plural in ("configmaps", "secrets") for key in server.objects[plural])
        state.update((server.name, name) for namespace, name in followers if namespace == "shop")
    for (_, name), body in world.hub.objects["placements"].items():
        if not name.startswith("gpu"):
            state[
                name, dig(body, "/status/where"), dig(body, "/status/conditions/1/reason"), "retiring" in body["spec"]
            ] += 1
    return state


async def live(seed, faults, *, whimsical=False, pulling=None):
    promises = Promises()
    world = promises.world = World(random.Random(seed), promises, pulling=pulling)
    world.odds = {fault: ODDS[fault] for fault in faults if fault in ODDS}
    set_up(world)
    world.start(2 if faults else 1)
    trouble = world.spawn(disturb(world, promises, random.Random(-seed), [f for f in faults if f not in ODDS]))
    try:
        users = [Whims(world, promises, random.Random(seed)), Callers(world, random.Random(seed))] * whimsical
        await asyncio.gather(*[user.play() for user in users] or [use(world, promises, random.Random(seed))])
        await world.pass_time(20 * bool(faults))
        await stop([trouble])
        world.odds = {}
        for _ in range(12):
            count = len(promises.writes)
            await world.pass_time(75 if faults else 20)
            if count == len(promises.writes) and not remove_orphans(world, promises.latecomers.values()):
                for user in users:
                    user.check_end()
                return end_state(world), promises.writes, world.struck
        raise AssertionError(f"it never comes to rest: {promises.writes[-5:]}")
    finally:
        await stop(list(world.tasks))


def check(seed, *, whimsical, administered, released, pulled):
    dice = random.Random(f"faults {seed}")
    if pulled:
        PULLING.clear()
        PULLING.update(random.Random(seed).sample(MEMBERS, seed % 3 + 1))
    if released:
        odds = {fault: ODDS[fault] for fault in dice.sample(sorted(ODDS), dice.randint(0, 4))}
        return run(releasing.live(seed, odds, with_partitions=dice.random() < 0.4))
    if administered:
        return run(chores.live(seed, {fault: ODDS[fault] for fault in dice.sample(sorted(ODDS), dice.randint(0, 3))}))
    faults = dice.sample(FAULTS, dice.randint(1, 5))
    if whimsical:
        return run(live(seed, faults[1:], whimsical=True))[1:]
    expected, _, _ = run(live(seed, (), pulling=()))
    found, writes, struck = run(live(seed, faults))
    assert found == expected, f"with {faults}, it lacks {expected - found} and has {found - expected}"
    return writes, struck


def main(first, count=1, **story):
    trace, struck, failed = hashlib.sha256(), Counter(), []
    for seed in range(first, first + count):
        try:
            writes, faults = check(seed, **story)
            trace.update(repr(writes).encode())
            struck.update(sorted(faults))
        except Exception as error:
            if count == 1:
                raise
            failed.append(seed)
            print(f"seed {seed}: {error!r}", flush=True)
    print(
        f"{count} seeds, {len(failed)} failed. Trace {trace.hexdigest()[:12]}. Struck: {dict(sorted(struck.items()))}"
    )
    return bool(failed)


if __name__ == "__main__":
    if os.environ.get("PYTHONHASHSEED") != "0":  # The order of sets is a part of the run.
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    if "-v" in sys.argv:
        logging.basicConfig(level=logging.INFO)
        logging.root.handlers[0].setFormatter(logging.Formatter("%(message)s %(cluster)s", defaults={"cluster": ""}))
    else:
        logging.getLogger("moorage").propagate = False
    sys.exit(
        main(
            *(int(word) for word in sys.argv[1:] if word[0] != "-"),
            whimsical="-w" in sys.argv,
            administered="-a" in sys.argv,
            released="-r" in sys.argv,
            pulled="-p" in sys.argv,
        )
    )
