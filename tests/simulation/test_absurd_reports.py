"""Whoever holds one pulling member can write any report. The other members must not notice."""

import base64
import json
import random
import zlib

import pytest
from builders import deployment, on, policy, seeds
from simulation.test_behaviour import copies, declare
from simulation.test_pulling import CONF, A, health, pulled, uids
from simulation.world import SHOP

from moorage.fleet.pull.parts import packed
from moorage.kube.lease import micro_time

ODD = [None, True, -1, 0, 2**31 - 1, 2**63, 1e308, "", "x", "8Pi", "2030-01-01T00:00:00Z", [], [[]], {}, {"x": {}}]
MOST = 2**31 - 1
PODS = {"namespace": "shop", "owners": ["Deployment/web"], "labels": {"app": "web"}, "requests": {"cpu": "8Ti"}}
GROUP = {"id": "g", "name": "g", "source": "cluster-autoscaler", "maxNodes": MOST}
SIZE = {"allocatable": {"cpu": "1m", "pods": "1"}, "zones": ["x", "y"]}


def sections_of(world):
    data = world.hub.get("configmaps", A, "report")["binaryData"]
    index = json.loads(base64.b64decode(data["index"]))["sections"]
    return {name: json.loads(zlib.decompress(base64.b64decode(data[digests[0]]))) for name, digests in index.items()}


def forge(world, sections):
    """In place of the agent, with its Lease."""
    chunks = {name: packed(v if isinstance(v, bytes) else json.dumps(v).encode()) for name, v in sections.items()}
    index = {"format": 1, "sections": {name: [digest for digest, _ in found] for name, found in chunks.items()}}
    data = dict(chunk for found in chunks.values() for chunk in found)
    data["index"] = base64.b64encode(json.dumps(index).encode()).decode()
    world.put(world.hub, world.hub.get("configmaps", A, "report") | {"binaryData": data})
    lease = world.hub.get("leases", A, "agent")
    spec = lease["spec"] | {"renewTime": micro_time(world.hub.now()), "leaseDurationSeconds": 600}
    world.put(world.hub, lease | {"spec": spec})


async def take_over(world):
    await declare(world, policy("Capacity", **SHOP), CONF, deployment(replicas=6, **SHOP), seconds=90)
    await declare(world, on("b", name="probe", select=[{"name": "probe"}], **SHOP))
    world.agents["a"].crash(restart=False)
    return sections_of(world), {name: uids(world.members[name]) for name in "bc"}


async def check_the_others(world, before, turn=1):
    await declare(world, deployment("probe", turn, **SHOP), seconds=8)
    assert copies(world, "probe") == {"b": turn}
    assert all(held.items() <= uids(world.members[name]).items() for name, held in before.items())


def nodes(count, **allocatable):
    return [{"names": [f"n{n}" for n in range(count)], "allocatable": {"cpu": "8", "pods": "110"} | allocatable}]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda snapshot: b"[" + b" " * 2**25 + b"]", 'its section "snapshot" is too large'),
        (lambda snapshot: b"[" * 100_000, 'its section "snapshot" is not valid'),
        (lambda snapshot: b'{"nodes": "\xff"}', 'its section "snapshot" is not valid'),
        (lambda snapshot: snapshot | {"nodes": 5}, "its Snapshot is not valid"),
        (lambda snapshot: snapshot | {"nodes": nodes(100_000)}, "100,000 nodes, and the limit is 20,000"),
        (
            lambda snapshot: snapshot | {"nodes": nodes(1, **{f"x/{n}": "1" for n in range(5000)})},
            "resources, and the limit is 64",
        ),
        (lambda snapshot: snapshot | {"nodeGroups": [GROUP | {"templates": [SIZE] * 2000}]}, "4,000 sizes of node"),
    ],
    ids=["a bomb", "too deep", "not text", "wrong form", "too many nodes", "too many resources", "too many sizes"],
)
def test_a_report_beyond_the_limits_is_refused_and_is_no_outage(change, cause):
    @pulled
    async def story(world):
        sections, before = await take_over(world)
        forge(world, sections | {"snapshot": change(sections["snapshot"])})
        await check_the_others(world, before)
        assert health(world)["reason"] == "Misconfigured"
        assert cause in health(world)["message"]

    story()


@pytest.mark.parametrize(
    "claim",
    [
        {"nodes": nodes(20_000, cpu="8Ti", memory="8Pi", pods="8Ti")},
        {"nodes": nodes(2) + nodes(2), "pods": [PODS | {"nodes": {"n0": MOST, "elsewhere": MOST}, "ready": MOST}] * 50},
        {"pods": [PODS | {"pending": MOST, "gated": MOST, "terminating": {"node": MOST}}, PODS | {"stuck": MOST}]},
        {"pods": [PODS | {"owners": [], "requests": {"cpu": "1m"}, "pending": MOST}]},
        {
            "nodes": [],
            "nodeGroups": [GROUP | {"id": f"g{n}", "name": f"g{n}", "templates": [SIZE]} for n in range(500)],
        },
        {"scales": {"shop/Deployment/web": {"replicas": MOST, "minReplicas": MOST}, "": {}}},
    ],
    ids=["vast nodes", "vast pods", "vast waits", "small waits", "endless groups", "vast counts"],
)
def test_an_absurd_snapshot_takes_nothing_from_another_member(claim):
    @pulled
    async def story(world):
        sections, before = await take_over(world)
        forge(world, sections | {"snapshot": sections["snapshot"] | claim})
        await declare(world, deployment("new", 3, **SHOP), seconds=40)
        await check_the_others(world, before)

    story()


def places(value, path=()):
    entries = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in entries:
        yield (*path, key)
        yield from places(inner, (*path, key))


def with_value(value, path, new):
    if not path:
        return new
    changed = value.copy()
    changed[path[0]] = with_value(value[path[0]], path[1:], new)
    return changed


@pytest.mark.parametrize("seed", seeds(1))
def test_no_odd_value_anywhere_in_a_report_harms_another_member(seed):
    @pulled
    async def story(world):
        dice, (sections, before) = random.Random(seed), await take_over(world)
        for turn in range(60):
            name = dice.choice(["snapshot", "snapshot", "copies0", "copies0", "status", "served"])
            path, value = dice.choice(list(places(sections[name], (name,)))), dice.choice(ODD)
            print(path, value)
            forge(world, with_value(sections, path, value))
            await check_the_others(world, before, turn % 2 + 1)

    story()


def copy_named(sections, name):
    return next(copy for copy in sections["copies0"] if copy[0]["metadata"]["name"] == name)


@pulled
async def test_a_member_cannot_take_anothers_place_by_claiming_its_uid(world):
    sections, before = await take_over(world)
    theirs = world.members["b"].get("namespaces", "", "kube-system")
    copy_named(sections, "kube-system")[0]["metadata"]["uid"] = theirs["metadata"]["uid"]
    forge(world, sections)
    await world.pass_time(20)
    await check_the_others(world, before)
    assert health(world)["message"] == "it is the same cluster as b"


@pulled
async def test_a_damaged_index_or_set_of_owned_fields_is_refused(world):
    sections, before = await take_over(world)
    copy_named(sections, "web")[1] = '{"f:spec": {"f:template": {"f:spec": {"f:containers": {"k:{": {}}}}}}'
    forge(world, sections)
    await check_the_others(world, before)
    assert "one of its objects is not valid" in health(world)["message"]
    index = base64.b64encode(b'{"x":' + b"[" * 100_000).decode()
    world.put(world.hub, world.hub.get("configmaps", A, "report") | {"binaryData": {"index": index}})
    await check_the_others(world, before, 2)
    assert "its index is missing or damaged" in health(world)["message"]
