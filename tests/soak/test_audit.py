"""Each check of the soak can fail. The soak itself runs only on request."""

import pytest
from soak.audit import ObservedWorkload, differences, growth, losses
from soak.churn import FOLLOWERS, Wish

WISHES = {"web": Wish("steady", 2), "t": Wish("tenant", 2), "r": Wish("reserve", 2)}
RECORDS = {name: {"targets": [{"name": "a", "replicas": 2}]} for name in WISHES}
COPIES = {("a", kind, "web"): ("uid", None) for kind in FOLLOWERS}
COPIES |= {("a", "Deployment", "web"): ("uid", 2), ("a", "reserved Deployment", "r"): ("uid", 2)}
SOUND = ObservedWorkload(RECORDS, COPIES)
VITALS = {"resident": 1000, "blocks": 1000, "tasks": 80, "descriptors": 100, "threads": 2, "series": 70}


def without(entries, key):
    return {other: value for other, value in entries.items() if other != key}


def test_a_sound_fleet_passes():
    assert losses(WISHES, SOUND, SOUND) + differences(WISHES, SOUND) + growth(VITALS, VITALS) == []


def test_whatever_is_missing_is_found():
    harmed = [ObservedWorkload(without(RECORDS, name), COPIES) for name in RECORDS]
    for seen in harmed + [ObservedWorkload(RECORDS, without(COPIES, key)) for key in COPIES]:
        assert losses(WISHES, SOUND, seen)
        assert differences(WISHES, seen)


def test_a_copy_that_was_made_anew_and_a_tenant_that_moved_are_found():
    seen = ObservedWorkload(
        RECORDS | {"t": {"targets": [{"name": "b", "replicas": 2}]}}, COPIES | {("a", "Secret", "web"): ("new", None)}
    )
    assert len(losses(WISHES, SOUND, seen)) == 2


def test_whatever_has_no_owner_is_found():
    assert [fault.partition(":")[0] for fault in differences({}, SOUND)] == ["leaked"] * (len(RECORDS) + len(COPIES))


@pytest.mark.parametrize("vital", VITALS)
def test_growth_is_found(vital):
    assert len(growth(VITALS, VITALS | {vital: VITALS[vital] + 101})) == 1
