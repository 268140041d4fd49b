import pytest
from builders import seeds
from scheduling import trial


@pytest.mark.parametrize("seed", seeds(2))
def test_what_the_plan_places_gets_bound_and_what_it_refuses_stays_pending(fleet, seed):
    def run(command, objects):
        flags = "--yes --timeout 0" if command == "apply" else "--live"
        return fleet.run(f"{command} {flags} -o json", objects, clusters=fleet.clusters[:1]).json

    planned, bound, fits, forced = trial(seed, fleet.a, run, load=0.75)
    assert bound == planned > 20
    assert forced == fits < 40
