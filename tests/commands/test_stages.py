"""Waves in a plan, `render --through`, and stages that are wrong."""

from pathlib import Path

import pytest
import yaml
from builders import cluster, config_map, container, deployment, of_release, policy, secret, service

from moorage.model.core.objects import dig

EU = {"labels": {"region": "eu"}}
FLEET = [cluster("canary"), cluster("eu-1", **EU), cluster("eu-2", **EU), cluster("us")]
STAGES = [{"name": "first", "names": ["canary"]}, {"name": "eu", "selector": {"matchLabels": EU["labels"]}}]


def app(tag, replicas=8, name="web"):
    sources = [{"configMapRef": {"name": f"{name}-{tag}"}}, {"secretRef": {"name": "key"}}]
    pod = {"containers": [container(image=f"app:{tag}", envFrom=sources)]}
    return [config_map(f"{name}-{tag}"), deployment(name, replicas, pod=pod)]


def rules(**rollout):
    return [*FLEET, secret(), policy(select=[{"kind": "Deployment"}], rollout=rollout)]


def copies(cli):
    found = {name: cli.rendered(name).get("Deployment/web") for name in ("canary", "eu-1", "eu-2", "us")}
    return [
        f"{dig(body, '/spec/template/spec/containers/0/image')}x{body['spec']['replicas']}" for body in found.values()
    ]


@pytest.mark.parametrize(
    ("rollout", "waves"),
    [
        ({}, [["canary"], ["eu-1", "eu-2"], ["us"]]),
        ({"strategy": "AllAtOnce"}, [["canary", "eu-1", "eu-2", "us"]]),
        ({"stages": STAGES[1:]}, [["eu-1", "eu-2"], ["canary", "us"]]),
        ({"stages": [STAGES[0], STAGES[1] | {"maxConcurrent": "25%"}]}, [["canary"], ["eu-1"], ["eu-2"], ["us"]]),
        ({"stages": [{"name": "gone", "names": ["nowhere"]}]}, [["canary"], ["eu-1", "eu-2", "us"]]),
    ],
)
def test_a_plan_has_the_waves_of_a_change_and_none_for_an_arrival_or_a_scale(cli, rollout, waves):
    def planned(objects):
        return cli.on("plan", [*rules(**rollout), *objects], "--against", "out", "-o", "json").json["placements"][0]

    assert cli.render([*rules(**rollout), *app("1")]).json["placements"][0]["waves"] == []
    assert (planned(app("1", 12))["waves"], planned(app("2"))["waves"]) == ([], waves)
    assert planned([*app("1"), service()])["waves"] == waves


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_every_form_shows_the_waves(cli, form):
    objects = rules(stages=[STAGES[0], STAGES[1] | {"approval": True, "name": "<eu>"}])
    cli.render([*objects, *app("1")])
    shown = cli.on("plan", [*objects, *app("2")], "--against", "out", "-o", form).out
    assert f"2. eu-1, eu-2  ({'&lt;eu&gt;' if form == 'html' else '<eu>'}, after an approval)" in shown


def test_later_stages_keep_what_they_have_and_still_scale(cli):
    objects = rules(stages=STAGES)
    cli.render([*objects, *app("1")])
    before = cli.files()
    done = cli.render([*objects, *app("2"), service()], "--through", "first")
    assert {change.split()[-1] for change in done.changes} == {"canary"}
    assert {p: data for p, data in cli.files().items() if "/eu-" in p} == {
        p: d for p, d in before.items() if "/eu-" in p
    }
    cli.render([*objects, *app("2", 12), service()], "--through", "eu", "--prune")
    assert copies(cli) == ["app:2x3", "app:2x3", "app:2x3", "app:1x3"]
    assert cli.rendered("us").keys() == {"Deployment/web", "ConfigMap/web-1", "Secret/key"}
    cli.render([*objects, *app("2", 12), service()])
    assert cli.rendered("us").keys() == {"Deployment/web", "ConfigMap/web-2", "Secret/key", "Service/web"}


def test_a_first_arrival_reaches_later_stages_but_a_move_may_not_carry_a_change_there(cli):
    objects = rules(stages=STAGES)
    cli.render([*objects, *app("1", 3)])
    cli.render([*objects, *app("2", 3), *app("1", name="api")], "--through", "first")
    assert cli.rendered("us").keys() == {"Deployment/api", "ConfigMap/api-1", "Secret/key"}
    before = cli.files()
    done = cli.render([*objects, *app("2", 4), *app("1", name="api")], "--through", "first")
    assert (done.status, "would arrive on us with a change" in done.err, cli.files()) == (1, True, before)
    assert 'Did you mean "first"?' in cli.render([*objects, *app("2")], "--through", "frist").err


def planned_with(cli, rollout):
    head = yaml.safe_dump(policy(), sort_keys=False)
    Path("policy.yaml").write_text(head + "  rollout:\n" + "".join(f"    {line}\n" for line in rollout))
    return cli.on("plan", [*FLEET, deployment()], "-f", "policy.yaml"), head.count("\n") + 1 + len(rollout)


CHECK = "- {name: a, checks: [{prometheus: {%s}}]}"


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["stages:", "- {name: a, names: [us]}", "- {name: a}"], 'two stages are named "a"'),
        (["stages:", "- {name: a}", "- {name: b, names: [us]}"], 'can match nothing, since "a" before it takes'),
        (["stages:", "- {name: a, names: []}"], "names is empty"),
        (["stages:", "- {name: a, maxConcurrent: 0}"], 'cannot read "0"'),
        (["stages:", "- {name: a, maxConcurrent: 150%}"], 'cannot read "150%"'),
        (["stages:", "- {name: a, soak: 10}"], "is not a duration"),
        (["stages:", CHECK % "url: 'http://p', query: up"], "has no bound"),
        (["stages:", CHECK % "url: 'prometheus:9090', query: up, min: 1"], "not the address"),
        (["stages:", CHECK % "url: 'http://u:hunter2@p', query: up, min: 1"], "not the address"),
        (["stages: [{name: a}]", "strategy: AllAtOnce"], "would ignore the stages"),
        (["onFailure: rollback"], 'Did you mean "Rollback"?'),
        (["deadline: 0"], "no cluster is ready in no time"),
    ],
)
def test_a_bad_rollout_is_an_error_with_its_line(cli, lines, cause):
    done, line = planned_with(cli, lines)
    assert (done.status, f"policy.yaml:{line}:" in done.err, cause in done.err) == (1, True, True), done.err
    assert "hunter2" not in done.err


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("- {name: b, names: [canry]}", 'names "canry", which is not among the inputs; did you mean "canary"?'),
        ("- {name: b, selector: {matchLabels: {region: EU}}}", "matches no cluster of the policy"),
        ("- {name: b, names: [us]}", "matches no cluster that an earlier stage has left"),
    ],
)
def test_a_stage_without_clusters_is_a_warning_with_its_line(cli, last, cause):
    done, line = planned_with(cli, ["stages:", "- {name: a, names: [us]}", last])
    assert (done.status, f'policy.yaml:{line}: the stage "b"' in done.err, cause in done.err) == (0, True, True)


def _through_first(cli, *objects, names=("canary", "eu-1", "eu-2", "us"), flags=("--through", "first")):
    rules = policy(targets={"names": list(names)}, rollout={"stages": STAGES})
    return cli.render([*FLEET, rules, secret(), *objects], *flags)


def test_a_renamed_workload_keeps_its_old_name_in_later_stages(cli):
    _through_first(cli, deployment("web", 8, **of_release()), flags=())
    _through_first(cli, deployment("web2", 8, **of_release()), flags=("--through", "first", "--prune"))
    workloads = {name: [key for key in cli.rendered(name) if "Deployment" in key] for name in ("canary", "us")}
    assert workloads == {"canary": ["Deployment/web2"], "us": ["Deployment/web"]}


def test_a_move_carries_no_change_from_one_later_stage_to_another(cli):
    _through_first(cli, *app("1"), names=("canary", "eu-1"), flags=())
    assert _through_first(cli, *app("1"), names=("canary", "eu-2")).status == 0
    _through_first(cli, *app("2"), names=("canary", "eu-2"))
    done = _through_first(cli, *app("2"), names=("canary", "us"))
    assert (done.status, "one after the other" in done.err) == (1, True)
