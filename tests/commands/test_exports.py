"""Objects that came from a cluster keep what their users chose, and lose what that cluster filled in."""

import json

import pytest
from builders import cluster, deployment, override, policy, service, thing, webhook

from moorage.model.core.objects import dig

EVERYWHERE = [cluster("a"), policy("Duplicate", kind="ClusterPlacementPolicy", broadcast=True)]
APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
PORTS = [{"port": 80, "protocol": "TCP", "nodePort": 30080}, {"port": 81, "protocol": "TCP", "nodePort": 31111}]


def exported(body, applied=None, **managers):
    entries = [{"manager": name, "operation": "Update", "fieldsV1": fields} for name, fields in managers.items()]
    annotations = body["metadata"].get("annotations", {}) | ({APPLIED: json.dumps(applied)} if applied else {})
    return body | {"metadata": body["metadata"] | {"uid": "1", "managedFields": entries, "annotations": annotations}}


def copy(cli, body, *others):
    done = cli.render([*EVERYWHERE, body, *others])
    assert done.status == 0, done.err
    return cli.rendered("a")[f"{body['kind']}/{body['metadata']['name']}"]


def test_managed_fields_tell_which_addresses_were_chosen(cli):
    body = service(spec={"type": "NodePort", "clusterIP": "10.0.0.9", "ports": PORTS})
    port = {'k:{"port":80,"protocol":"TCP"}': {"f:nodePort": {}}, 'k:{"port":81,"protocol":"TCP"}': {"f:port": {}}}
    spec = copy(cli, exported(body, helm={"f:spec": {"f:ports": port}}))["spec"]
    assert ("clusterIP" in spec, [port.get("nodePort") for port in spec["ports"]]) == (False, [30080, None])
    assert copy(cli, exported(body, helm={"f:spec": {"f:clusterIP": {}}}))["spec"]["clusterIP"] == "10.0.0.9"


def test_an_address_that_may_have_been_chosen_is_named(cli):
    body = service(spec={"clusterIP": "10.0.0.9", "ports": PORTS}) | {"status": {"loadBalancer": {}}}
    (warning,) = cli.render([*EVERYWHERE, body]).json["warnings"]
    assert (warning["code"], "web (nodePort, clusterIP)" in warning["message"]) == ("FieldDropped", True)
    body["metadata"]["creationTimestamp"] = None
    assert copy(cli, body)["spec"] == body["spec"]


CLAIM = thing("PersistentVolumeClaim", "data", {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3"}, "v1")
MODES = {"f:spec": {"f:accessModes": {}, "f:volumeMode": {}, "f:resources": {}}}
CLASS = {"f:spec": {"f:storageClassName": {}}}


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        (CLAIM, "gp3"),
        (exported(CLAIM), "gp3"),
        (exported(CLAIM, {"spec": {"accessModes": ["ReadWriteOnce"]}}), None),
        (exported(CLAIM, {"spec": CLAIM["spec"]}), "gp3"),
        (exported(CLAIM, helm=MODES), None),
        (exported(CLAIM, helm=CLASS), "gp3"),
        (exported(CLAIM, **{"some-tool": MODES, "kube-controller-manager": CLASS}), None),
    ],
)
def test_a_default_class_is_dropped(cli, body, kept):
    assert copy(cli, body)["spec"].get("storageClassName") == kept


@pytest.mark.parametrize(
    "edit",
    [
        {"merge": {"spec": {"storageClassName": "gp3"}}},
        {"patch": [{"op": "replace", "path": "/spec/storageClassName", "value": "gp3"}]},
    ],
)
def test_what_an_override_sets_is_kept_even_if_it_was_the_default(cli, edit):
    assert copy(cli, exported(CLAIM, helm=MODES), override(edit))["spec"]["storageClassName"] == "gp3"


def test_only_a_certificate_that_the_user_wrote_travels(cli):
    def bundle(value, make=lambda body: body):
        body = webhook()
        body["webhooks"][0]["clientConfig"]["caBundle"] = value
        return dig(copy(cli, make(body), deployment(), service()), "/webhooks/0/clientConfig/caBundle")

    def fields(*names):
        return {"f:webhooks": {'k:{"name":"guard.example.com"}': {"f:clientConfig": {f"f:{n}": {} for n in names}}}}

    assert [bundle(value) for value in ("Q0E=", "", "Cg==")] == ["Q0E=", None, None]
    assert bundle("Q0E=", lambda body: exported(body, helm=fields("service", "caBundle"))) == "Q0E="
    assert (
        bundle("Q0E=", lambda b: exported(b, helm=fields("service", "url", "port"), injector=fields("caBundle")))
        is None
    )


def test_a_token_secret_travels_without_the_token(cli):
    marks = {"kubernetes.io/service-account.name": "robot", "kubernetes.io/service-account.uid": "9"}
    body = thing("Secret", "robot-token", api="v1", annotations=marks, type="kubernetes.io/service-account-token")
    found = copy(cli, exported(body | {"data": {"token": "aHVi", "ca.crt": "Q0E="}}))
    assert ("data" in found, list(found["metadata"]["annotations"])) == (False, ["kubernetes.io/service-account.name"])


def test_only_the_endpoints_of_a_service_without_a_selector_travel(cli):
    plain = thing("Service", "db", {"ports": [{"port": 5432}]}, "v1")
    cli.render([*EVERYWHERE, plain, service(), *(exported(thing("Endpoints", n, api="v1")) for n in ("db", "web"))])
    assert cli.rendered("a").keys() == {"Service/db", "Service/web", "Endpoints/db"}


def test_written_finalizers_stay_and_written_owners_are_named(cli):
    body = thing("ConfigMap", "c", api="v1")
    body["metadata"] |= {"finalizers": ["example.com/keep"], "ownerReferences": [{"kind": "X", "name": "x"}]}
    assert cli.render([*EVERYWHERE, body]).codes == {"FieldDropped"}
    assert cli.rendered("a")["ConfigMap/c"]["metadata"]["finalizers"] == ["example.com/keep"]


@pytest.mark.parametrize(
    ("body", "namespace", "codes"),
    [
        (thing("ClusterOutput", "x", api="logs.example.com/v1", namespace="shop"), "shop", {"UnknownKind"}),
        (thing("ClusterOutput", "x", api="logs.example.com/v1"), "default", {"UnknownKind", "UnknownScope"}),
        (exported(thing("Widget", "x", api="example.com/v1")), None, {"UnknownKind"}),
        (thing("ClusterIssuer", "x", api="cert-manager.io/v1"), None, set()),
        (thing("EC2NodeClass", "x", api="karpenter.k8s.aws/v1"), None, set()),
        (thing("Runner", "x", api="jobs.k8s.io/v1", namespace="shop"), "shop", {"UnknownKind"}),
    ],
)
def test_neither_a_kinds_name_nor_its_groups_ending_says_anything(cli, body, namespace, codes):
    assert cli.render([*EVERYWHERE, body]).codes == codes
    assert cli.rendered("a")[f"{body['kind']}/x"]["metadata"].get("namespace") == namespace
