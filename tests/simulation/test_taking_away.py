"""A copy shrinks or goes only when those that stay can do its work."""

import pytest
from builders import deployment, policy
from simulation.test_behaviour import copies, declare, simulated
from simulation.world import SHOP


def shares(**counts):
    return policy(preferences=[{"names": [name], "min": count} for name, count in counts.items()], **SHOP)


def among(*names, divide="Duplicate", **spec):
    return policy(divide, targets={"names": list(names)}, **SHOP, **spec)


def stall(world, name):
    """Its pods are not ready, and stay so until the result is called."""
    server = world.members[name]
    wake, server.changed = server.changed, lambda plural: None
    copy = server.get("deployments", "shop", "web")
    server.write("deployments", copy, copy | {"status": copy["status"] | {"availableReplicas": 0}})

    def recover():
        server.changed = wake
        wake("deployments")

    return recover


def cut_off(world, name):
    world.partitioned = {name}
    return world.partitioned.clear


@pytest.mark.parametrize("trouble", [stall, cut_off])
@pytest.mark.parametrize(
    ("first", "then", "meanwhile", "at_last"),
    [
        ((among("a", "c"), 3), (shares(a=2, b=1), 3), {"b": 1, "c": 3}, {"a": 2, "b": 1}),
        ((among("a", "c"), 3), (among("a", "c", divide="Single"), 3), {"c": 3}, {"a": 3}),
        ((among("a", "c", divide="Weighted"), 2), (among("a", "c", divide="Weighted"), 1), {"c": 1}, {"a": 1}),
        # Nothing here leans on the cluster in trouble.
        ((among("a", "c", divide="Weighted"), 8), (among("a", "c", divide="Weighted"), 4), {"c": 2}, {"a": 2, "c": 2}),
        ((shares(a=2, c=2), 4), (shares(a=2, b=2), 4), {"b": 2}, {"a": 2, "b": 2}),
    ],
)
def test_what_stands_in_for_a_copy_in_trouble_stays(trouble, first, then, meanwhile, at_last):
    @simulated
    async def story(world):
        await declare(world, first[0], deployment(replicas=first[1], **SHOP))
        recover = trouble(world, "a")
        await world.pass_time(60)
        await declare(world, then[0], deployment(replicas=then[1], **SHOP), seconds=120)
        assert {name: count for name, count in copies(world).items() if name != "a"} == meanwhile
        recover()
        await world.pass_time(120)
        assert copies(world) == at_last

    story()
