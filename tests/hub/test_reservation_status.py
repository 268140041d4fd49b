import pytest
from builders import cluster, decision, reservation
from msgspec import structs

from moorage.delivery.placeholder_readiness import ReadyPlaceholders
from moorage.hub.status.reservation_status import Situation, reservation_status


@pytest.mark.parametrize(("claimed", "risks"), [(1, ["OnTime", "OnTime", "Lost"]), (0, ["Lost", "Lost", "Lost"])])
def test_a_moments_dip_beside_claimants_is_no_loss(claimed, risks):
    made = decision(cluster("a"), reservation(count=3))
    (reserved,), (holds,) = made.plan.reservations, made.reservations.values()

    def status(warm, earlier, now):
        warmth = {"a": ReadyPlaceholders(warm, "" if warm == 3 else "one is missing")}
        situation = Situation(structs.replace(reserved, warm=warm, claimed=claimed), holds, warmth, ())
        return reservation_status(situation, earlier, (), now)

    seen = [status(3, {}, 0)]
    for now in (100, 110, 120):
        seen.append(status(2, seen[-1], now))

    assert [found["conditions"][-1]["reason"] for found in seen[1:]] == risks
