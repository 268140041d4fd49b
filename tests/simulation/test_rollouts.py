"""Staged rollouts on a hub, in virtual time."""

from builders import DRAINING, hook, hpa, of_release, override, secret, service, thing
from simulation.rollouts import RECREATE, app, conf, on_fleet, staged
from simulation.world import SHOP, now

from moorage.model.core.objects import dig, with_value

CANARY = {"name": "canary", "names": ["d"]}
QUICK = {"deadline": "40s"}


def check(query="errors{cluster='$cluster'}", url="http://prometheus"):
    return [{"prometheus": {"url": url, "query": query, "max": 0.01}}]


def edit(cluster, **rule):
    body = override({"targets": {"names": [cluster]}, **rule}, select=[{"kind": "Deployment"}])
    return body | {"metadata": body["metadata"] | SHOP}


@on_fleet("abcdefgh")
async def test_waves_grow_from_the_smallest_cluster_and_each_waits_for_the_last(fleet):
    weights = [{"names": ["e"], "weight": 1}, {"weight": 2}]
    await fleet.declare(staged(divide="Weighted", preferences=weights), app("1", replicas=15))
    await fleet.declare(app("2", replicas=15), seconds=60)
    waves = [event["message"] for event in fleet.hub.objects["events"].values() if event["reason"] == "WaveStarted"]
    assert [wave.partition(": ")[2] for wave in waves] == ["e", "a, b", "c, d, f, g", "h"]
    times = {cluster: time for time, cluster, _, tag in fleet.changes if tag == "2"}
    assert all(times[later] - times[earlier] > 2 for earlier, later in ("ea", "bc", "gh"))  # A pod's start.
    assert (fleet.rollout()["phase"], fleet.condition("RolledOut")["status"]) == ("Complete", "True")
    assert "RolloutCompleted" in fleet.events()


@on_fleet()
async def test_a_bad_image_reaches_one_cluster_which_goes_back_and_is_not_tried_again(fleet):
    await fleet.declare(staged(), conf("1"), app("1", uses=["conf"], spec=RECREATE))
    await fleet.declare(conf("2"), app("bad", uses=["conf"], spec=RECREATE), seconds=590)
    assert (fleet.on("bad"), fleet.values()) == ("a", {"a": "2", "b": "1", "c": "1", "d": "1"})
    assert fleet.condition("Ready")["status"] == "False"
    await fleet.wait(30)
    assert (fleet.on("1"), set(fleet.values().values())) == ("abcd", {"1"})
    assert (fleet.condition("Ready")["reason"], fleet.condition("RolledOut")["reason"]) == ("Failed", "RolledBack")
    assert "not ready within 10m: Deployment shop/web on a: 0 of 2 ready" in fleet.rollout()["message"]
    fleet.restart()
    fleet.writes.clear()
    await fleet.wait(120)
    assert (fleet.writes, fleet.reached("bad"), fleet.events().count("RolledBack")) == ([], "a", 1)
    await fleet.declare(app("3", uses=["conf"], spec=RECREATE))
    assert (fleet.on("3"), set(fleet.values().values()), fleet.condition("Ready")["status"]) == ("abcd", {"2"}, "True")


@on_fleet()
async def test_all_at_once_waits_for_nothing(fleet):
    await fleet.declare(staged(rollout={"strategy": "AllAtOnce"}), app("1"))
    await fleet.declare(app("bad"), seconds=1)
    assert fleet.on("bad") == "abcd"


@on_fleet()
async def test_a_failure_in_a_later_wave_takes_every_changed_cluster_back_until_it_is_retried(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1"))
    fleet.break_images("c", "app:2")
    await fleet.declare(app("2"), seconds=70)
    assert (sorted(fleet.reached("2")), fleet.on("1")) == (["a", "b", "c"], "abcd")
    fleet.break_images("c")
    await fleet.ask("Retry")
    assert fleet.on("2") == "abcd"
    assert not fleet.hub.objects["rolloutrequests"]


@on_fleet()
async def test_halt_leaves_the_cluster_and_a_fix_goes_there_first(fleet):
    await fleet.declare(staged(rollout=QUICK | {"onFailure": "Halt"}), app("1", spec=RECREATE))
    for tag in ("bad1", "bad2"):
        await fleet.declare(app(tag, spec=RECREATE), seconds=60)
        assert (fleet.reached(tag), fleet.on(tag), fleet.rollout()["phase"]) == ("a", "a", "Halted")
    await fleet.declare(app("2", spec=RECREATE))
    assert (fleet.reached("2")[0], fleet.on("2")) == ("a", "abcd")


@on_fleet()
async def test_what_holds_data_halts_by_default_and_an_undo_takes_it_back(fleet):
    def stateful(tag):
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        return with_value(app(tag), "/spec/template/spec/volumes", volumes)

    await fleet.declare(staged(rollout=QUICK), stateful("1"))
    await fleet.declare(stateful("bad"), seconds=60)
    assert (fleet.on("bad"), fleet.rollout()["phase"]) == ("a", "Halted")
    await fleet.ask("Undo")
    assert (fleet.on("1"), fleet.condition("RolledOut")["reason"]) == ("abcd", "Undone")


@on_fleet()
async def test_a_soak_and_an_approval_count_for_one_revision_only(fleet):
    """Neither the old revision's health nor its timestamps let production go first."""
    stages = (CANARY | {"soak": "5m"}, {"name": "prod", "approval": True, "maxConcurrent": "50%"})
    await fleet.declare(staged(*stages), app("1"))
    await fleet.declare(app("2"), seconds=290)
    assert (fleet.on("2"), fleet.rollout()["phase"], fleet.rollout()["nextWaves"]) == (
        "d",
        "Soaking",
        [["a"], ["b"], ["c"]],
    )
    await fleet.wait(30)
    assert fleet.rollout()["phase"] == "AwaitingApproval"
    late = fleet.request("Approve", stage="prod")
    await fleet.declare(app("3"), seconds=5)
    await fleet.declare(late, seconds=285)
    assert (fleet.on("3"), fleet.on("1"), fleet.rollout()["phase"]) == ("d", "abc", "Soaking")
    await fleet.wait(60)
    fleet.writes.clear()
    await fleet.wait(300)
    assert (fleet.on("3"), fleet.writes) == ("d", [])
    await fleet.ask("Approve", stage="prod")
    assert fleet.on("3") == "abcd"
    assert dig(fleet.placement(), "/spec/rollout/revisions/2/approvals/0/user") == "ann"
    assert fleet.events().count("ApprovalNeeded") == 2


@on_fleet()
async def test_a_soak_starts_anew_when_health_is_lost(fleet):
    await fleet.declare(staged(CANARY | {"soak": "100s"}), app("1"))
    await fleet.declare(app("2"), seconds=80)
    fleet.break_images("d", "app:2")
    await fleet.wait(10)
    fleet.break_images("d")
    await fleet.wait(90)
    assert fleet.on("2") == "d"
    await fleet.wait(30)
    assert fleet.on("2") == "abcd"


@on_fleet()
async def test_checks_must_hold_all_through_the_soak(fleet):
    metrics, query = fleet.world.metrics, "errors{cluster='d'}"
    await fleet.declare(staged(CANARY | {"soak": "2m", "checks": check()}), app("1"))
    metrics[query] = [0]
    await fleet.declare(app("2"), seconds=100)
    metrics[query] = [0, 0.5]
    await fleet.wait(15)
    assert (fleet.reached("2"), fleet.on("1")) == ("d", "abcd")
    assert "gave 0.5, above its max of 0.01" in fleet.rollout()["message"]

    metrics[query] = [0]
    await fleet.declare(app("3"), seconds=100)
    del metrics[query]
    await fleet.wait(100)
    assert "gets no answer: the query gives no series" in fleet.rollout()["message"]
    metrics[query] = [0]
    await fleet.wait(100)
    fleet.restart()  # It has not seen what went before.
    await fleet.wait(100)
    assert fleet.on("3") == "d"
    await fleet.wait(60)
    assert fleet.on("3") == "abcd"


@on_fleet()
async def test_a_check_asks_only_listed_hosts_and_fails_without_an_answer(fleet):
    fleet.world.metrics["up"] = [0]
    await fleet.declare(staged(CANARY | {"checks": check("up", "http://elsewhere")}, rollout=QUICK), app("1"))
    await fleet.declare(app("2"), seconds=70)
    assert (fleet.reached("2"), fleet.rollout()["phase"]) == ("d", "RolledBack")
    assert "--check-host" in fleet.rollout()["message"]


@on_fleet()
async def test_scaling_drains_drift_repair_and_newcomers_go_on_at_the_good_revision(fleet):
    rule = {"env": {"REGION": "c"}}
    stages = (CANARY, {"name": "prod", "approval": True})
    old = (conf("1", "conf-1"), app("1", replicas=6, uses=["conf-1"]), edit("c", **rule))
    await fleet.declare(staged(*stages, divide="Weighted", targets={"exclude": ["c"]}), *old)
    await fleet.declare(conf("2", "conf-2"), app("2", replicas=6, uses=["conf-2"]), edit("c", env={"REGION": "new"}))
    fleet.world.remove(fleet.hub, old[0])
    await fleet.declare(app("2", replicas=9, uses=["conf-2"]))
    assert (fleet.counts(), fleet.on("2")) == ({"a": 3, "b": 3, "d": 3}, "d")
    fleet.world.remove(fleet.members["b"], old[0])
    await fleet.declare(staged(*stages, divide="Weighted"), thing("Cluster", "a", {"taints": DRAINING}))
    assert (fleet.tags(), fleet.values("conf-1")) == ({"b": "1", "c": "1", "d": "2"}, {"b": "1", "c": "1"})
    env = dig(fleet.members["c"].get("deployments", "shop", "web"), "/spec/template/spec/containers/0/env")
    assert env == [{"name": "REGION", "value": "c"}]
    await fleet.ask("Approve", stage="prod")
    assert (fleet.on("2"), fleet.values("conf-1"), fleet.holders("configmaps", "conf-2")) == ("bcd", {}, "bcd")


@on_fleet()
async def test_a_cluster_that_is_down_is_named_blocks_nothing_and_catches_up(fleet):
    await fleet.declare(staged(CANARY, {"name": "prod", "soak": "1m"}), app("1"))
    fleet.world.partitioned = {"d"}
    await fleet.wait(60)
    await fleet.declare(app("2"))
    assert (fleet.rollout()["waves"], fleet.rollout()["skipped"]) == ([["a"], ["b", "c"]], {"d": "it does not answer"})
    await fleet.wait(60)
    fleet.world.partitioned = set()
    await fleet.wait(60)
    assert fleet.on("2") == "abcd"


@on_fleet()
async def test_a_change_made_while_no_cluster_answers_is_staged_when_they_are_back(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1"))
    fleet.world.partitioned = set("abcd")
    await fleet.wait(60)
    await fleet.declare(app("bad"), seconds=200)
    fleet.world.partitioned = set()
    await fleet.wait(200)
    assert (len(fleet.reached("bad")), fleet.on("1")) == (1, "abcd")


@on_fleet()
async def test_a_cluster_that_leaves_in_its_wave_does_not_end_the_rollout_or_prove_it(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1"))
    await fleet.declare(app("bad"), seconds=10)
    await fleet.declare(staged(rollout=QUICK, targets={"exclude": ["a"]}), seconds=90)
    assert (fleet.reached("bad"), fleet.tags()) == ("ab", dict.fromkeys("bcd", "1"))


@on_fleet()
async def test_a_cluster_where_it_was_failing_blocks_no_fix_and_proves_nothing(fleet):
    fleet.break_images("a", "app")
    await fleet.declare(staged(rollout=QUICK), app("1"))
    await fleet.declare(app("bad"), seconds=70)
    assert fleet.reached("bad") == "b"
    await fleet.declare(app("2"), seconds=15)
    assert (fleet.on("2"), fleet.rollout()["phase"]) == ("abcd", "Complete")


@on_fleet()
async def test_a_fix_for_what_fails_everywhere_shows_itself_on_one_cluster_first(fleet):
    await fleet.declare(staged(rollout=QUICK), app("bad"), seconds=60)
    await fleet.declare(app("2"), seconds=1.5)
    assert fleet.on("2") == "a"
    await fleet.wait(10)
    assert fleet.on("2") == "abcd"


@on_fleet()
async def test_a_change_to_what_is_still_arriving_is_no_rollout(fleet):
    await fleet.declare(staged({"name": "all", "approval": True}), app("1", uses=["conf"]), seconds=1)
    await fleet.declare(conf("1"), service(**SHOP), seconds=10)
    assert (fleet.holders("services", "web"), fleet.condition("Ready")["status"]) == ("abcd", "True")


@on_fleet()
async def test_a_shared_config_map_is_staged_and_rolled_back_with_all_that_use_it(fleet):
    api = staged(name="api", select=[{"name": "api"}], rollout={"strategy": "AllAtOnce"})
    web = staged(rollout=QUICK, select=[{"name": "web"}])
    await fleet.declare(api, web, conf("1"), app("1", uses=["conf"]), app("1", "api", uses=["conf"]))
    await fleet.declare(conf("2"), app("bad", uses=["conf"]), seconds=20)
    assert fleet.values() == {"a": "2", "b": "1", "c": "1", "d": "1"}
    await fleet.wait(40)
    assert (set(fleet.values().values()), fleet.rollout("api")["phase"]) == ({"1"}, "RolledBack")
    await fleet.declare(app("2", uses=["conf"]))
    assert (set(fleet.values().values()), fleet.rollout("api")["phase"]) == ({"2"}, "Complete")


@on_fleet()
async def test_workloads_that_only_share_what_stays_the_same_roll_out_apart(fleet):
    await fleet.declare(staged(rollout=QUICK), conf("1"), app("1", uses=["conf"]), app("1", "api", uses=["conf"]))
    await fleet.declare(app("bad", uses=["conf"]), app("2", "api", uses=["conf"]), seconds=70)
    assert (fleet.on("1"), fleet.on("2", "api")) == ("abcd", "abcd")


@on_fleet()
async def test_a_config_change_restarts_pods_only_if_asked(fleet):
    def stamps():
        copies = (server.get("deployments", "shop", "web") for server in fleet.members.values())
        return [dig(copy, "/spec/template/metadata/annotations/moorage.dev~1config-digest") for copy in copies]

    stages = (CANARY, {"name": "prod", "approval": True})
    await fleet.declare(staged(*stages), conf("1"), app("1", uses=["conf"]))
    await fleet.declare(staged(*stages, rollout={"restartOnConfigChange": True}))
    assert [bool(stamp) for stamp in stamps()] == [False, False, False, True]
    await fleet.ask("Approve", stage="prod")
    (first,) = set(stamps())
    await fleet.declare(conf("2"))
    assert [stamp == first for stamp in stamps()] == [True, True, True, False]


@on_fleet()
async def test_a_release_moves_as_one_with_its_hooks_and_its_new_workloads(fleet):
    def release(tag, *names):
        migration = with_value(hook(**of_release(), **SHOP), "/spec/template/spec/containers/0/image", f"db:{tag}")
        return migration, *(app(tag, name, **of_release()) for name in names)

    def hooks():
        jobs = (server.get("jobs", "shop", "migrate") for server in fleet.members.values())
        return [dig(job, "/spec/template/spec/containers/0/image") for job in jobs]

    stages = (CANARY, {"name": "prod", "approval": True})
    await fleet.declare(staged(*stages, targets={"exclude": ["a"]}), *release("1", "web"))
    await fleet.declare(*release("2", "web", "api"))
    await fleet.declare(staged(*stages))
    assert (fleet.on("1"), fleet.tags("api"), hooks()) == ("abc", {"d": "2"}, ["db:1", "db:1", "db:1", "db:2"])
    await fleet.ask("Approve", "api", stage="prod")
    assert (fleet.on("2"), fleet.on("2", "api"), hooks()) == ("abcd", "abcd", ["db:2"] * 4)

    await fleet.declare(*release("failing", "web", "api"))
    assert (fleet.on("2"), fleet.rollout()["phase"]) == ("abcd", "Halted")
    first = fleet.members["d"].get("jobs", "shop", "migrate")["metadata"]["uid"]
    await fleet.ask("Retry")
    assert fleet.members["d"].get("jobs", "shop", "migrate")["metadata"]["uid"] != first
    assert (hooks(), fleet.rollout()["phase"]) == (["db:2"] * 3 + ["db:failing"], "Halted")


@on_fleet()
async def test_a_rollback_removes_what_the_change_brought_and_nothing_that_was_there(fleet):
    await fleet.declare(staged(rollout=QUICK), conf("1", "loose"), app("1"))
    await fleet.declare(service(**SHOP), app("bad", uses=["loose"]), seconds=20)
    assert (fleet.holders("services", "web"), fleet.holders("configmaps", "loose")) == ("a", "abcd")
    await fleet.wait(50)
    assert (fleet.holders("services", "web"), fleet.holders("configmaps", "loose")) == ("", "abcd")


@on_fleet()
async def test_secrets_and_autoscalers_are_not_staged_and_a_rollback_finds_its_secret(fleet):
    def values(name):
        return {dig(server.get("secrets", "shop", name), "/data/k") for server in fleet.members.values()}

    first = (secret("old", **SHOP), secret("both", "1", **SHOP), hpa(least=2) | {"metadata": {"name": "web", **SHOP}})
    await fleet.declare(staged(rollout=QUICK), *first, app("1", secrets=["old", "both"], spec=RECREATE))
    fleet.world.remove(fleet.hub, first[0])
    change = (secret("both", "2", **SHOP), with_value(first[2], "/spec/maxReplicas", 20))
    await fleet.declare(*change, app("bad", secrets=["both"], spec=RECREATE), seconds=70)
    assert (fleet.on("1"), fleet.holders("secrets", "old"), values("both")) == ("abcd", "abcd", {"Mg=="})
    assert dig(fleet.members["d"].get("horizontalpodautoscalers", "shop", "web"), "/spec/maxReplicas") == 20
    await fleet.declare(app("2", secrets=["both"]))
    assert fleet.holders("secrets", "old") == ""  # It was deleted on purpose, and no cluster can need it any more.


@on_fleet()
async def test_an_override_rolls_out_only_where_it_changes_something(fleet):
    await fleet.declare(staged(CANARY | {"approval": True}), app("1"))
    await fleet.declare(edit("b", images=[{"tag": "2"}]))
    await fleet.declare(edit("b", images=[{"tag": "2"}], merge={"spec": {"replicas": 5}}))
    assert (fleet.on("2"), fleet.counts()["b"], fleet.rollout()["phase"]) == ("b", 5, "Complete")


@on_fleet()
async def test_pause_resume_and_undo(fleet):
    await fleet.declare(staged(), conf("1"), app("1", uses=["conf"]))
    await fleet.ask("Pause")
    await fleet.declare(conf("2"), app("2", uses=["conf"]))
    assert (fleet.on("1"), fleet.rollout()["phase"]) == ("abcd", "Paused")
    await fleet.ask("Resume")
    await fleet.declare(app("3", uses=["conf"]))
    fleet.changes.clear()
    await fleet.ask("Undo")
    assert (fleet.on("2"), fleet.changes[1][0] - fleet.changes[0][0] > 2) == ("abcd", True)
    await fleet.ask("Undo")
    await fleet.declare(app("3", replicas=3, uses=["conf"]))
    assert (fleet.on("1"), set(fleet.values().values()), set(fleet.counts().values())) == ("abcd", {"1"}, {3})
    await fleet.ask("Undo", toRevision=2)
    assert fleet.on("2") == "abcd"
    await fleet.ask("Retry")
    assert (fleet.on("3"), fleet.condition("RolledOut")["status"]) == ("abcd", "True")


@on_fleet("ab")
async def test_ten_revisions_are_kept_and_the_others_are_deleted(fleet):
    await fleet.declare(staged())
    for number in range(1, 13):
        await fleet.declare(app(str(number)), seconds=10)
    assert [note["number"] for note in dig(fleet.placement(), "/spec/rollout/revisions")] == list(range(3, 13))
    await fleet.wait(3700)
    assert sum(name.startswith("moorage-revision-") for _, name in fleet.hub.objects["configmaps"]) == 10


def without_revisions(fleet):
    """As a release before revisions left the hub."""
    fleet.world.stop()
    fleet.world.put(fleet.hub, with_value(fleet.placement(), "/spec/rollout", None))
    for (_, name), body in list(fleet.hub.objects["configmaps"].items()):
        if name.startswith("moorage-revision-"):
            fleet.world.remove(fleet.hub, body)
    fleet.writes.clear()


@on_fleet()
async def test_running_copies_become_the_first_revision_with_no_write_to_a_member(fleet):
    await fleet.declare(staged(), conf("1"), app("1", uses=["conf"]), edit("b", env={"A": "b"}))
    without_revisions(fleet)
    fleet.world.start(1)
    await fleet.wait(60)
    assert ({server for server, *_ in fleet.writes}, fleet.rollout()["revision"]) == ({"hub"}, 1)


@on_fleet()
async def test_a_bad_change_that_comes_with_the_upgrade_is_rolled_back_to_the_running_copies(fleet):
    def templates():
        return [dig(server.get("deployments", "shop", "web"), "/spec/template") for server in fleet.members.values()]

    await fleet.declare(staged(rollout=QUICK), conf("1"), app("1", uses=["conf"]), edit("a", env={"A": "a"}))
    before = templates()
    without_revisions(fleet)
    fleet.world.start(1)
    await fleet.declare(conf("2"), app("bad", uses=["conf"]), seconds=100)
    assert (fleet.reached("bad"), templates(), set(fleet.values().values())) == ("a", before, {"1"})


@on_fleet()
async def test_time_without_a_controller_opens_no_gate_and_fails_no_cluster(fleet):
    await fleet.declare(staged(rollout=QUICK), app("1"))
    fleet.world.put(fleet.hub, app("2"))
    while not dig(fleet.placement(), "/spec/rollout/clusters"):
        await fleet.wait(0.001)
    fleet.world.stop()
    await fleet.wait(300)
    assert fleet.on("2") == ""
    started = now()
    fleet.world.start(1)
    await fleet.wait(60)
    assert (fleet.on("2"), fleet.changes[-1][0] - started > 4) == ("abcd", True)


@on_fleet("ab")
async def test_room_is_kept_for_the_larger_of_two_revisions_until_the_rollout_ends(fleet):
    """Each cluster has 1,000 CPUs."""
    stages = ({"name": "canary", "names": ["a"]}, {"name": "prod", "approval": True})
    await fleet.declare(staged(*stages), app("1", cpu=400))
    await fleet.declare(app("2", cpu=100), app("1", "api", 1, cpu=500))
    assert (fleet.on("2"), fleet.counts("api")) == ("a", {})
    await fleet.ask("Approve", stage="prod", seconds=90)
    assert fleet.counts("api") == {"a": 1, "b": 1}
    assert "stablePods" not in fleet.placement()["spec"]


@on_fleet("abc")
async def test_a_revision_that_fits_nowhere_and_was_rolled_back_does_not_stop_a_failover(fleet):
    await fleet.declare(staged(divide="Weighted", rollout=QUICK, failover={"after": "10s"}), app("1", replicas=6))
    await fleet.declare(app("bad", replicas=6, cpu=5000), seconds=70)
    fleet.world.partitioned = {"c"}
    await fleet.wait(90)
    assert (fleet.counts(), fleet.on("1")) == ({"a": 3, "b": 3, "c": 2}, "abc")
