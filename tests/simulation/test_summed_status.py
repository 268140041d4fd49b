"""The status of a hub's own Deployment. tests/live has the same with the real kubectl and helm."""

import pytest
from builders import container, deployment, policy
from simulation.test_behaviour import declare, simulated
from simulation.world import SHOP

HELM = {"meta.helm.sh/release-name": "shop"}


def status(world):
    return world.hub.get("deployments", "shop", "web")["status"]


@pytest.mark.parametrize(("annotations", "shown"), [(None, 6), (HELM, 2)])
def test_copies_are_summed_but_for_tools_that_wait_for_exactly_the_replicas(annotations, shown):
    @simulated
    async def story(world):
        await declare(world, policy("Duplicate", **SHOP), deployment(replicas=2, annotations=annotations, **SHOP))
        counts = [status(world)[key] for key in ("replicas", "updatedReplicas", "availableReplicas")]
        assert (counts, status(world)["observedGeneration"]) == ([shown] * 3, 1)

    story()


@simulated
async def test_a_failed_rollout_ends_the_wait(world):
    await declare(world, policy(rollout={"deadline": "1m"}, **SHOP), deployment(replicas=3, **SHOP))
    await declare(world, deployment(replicas=3, pod={"containers": [container(image="bad")]}, **SHOP), seconds=120)
    assert status(world)["conditions"][1]["reason"] == "ProgressDeadlineExceeded"
