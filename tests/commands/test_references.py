"""What followers name, what produces that, and what points at it."""

import copy

import pytest
from builders import cluster, config_map, database, deployment, policy, secret, service, thing, using

from moorage.engine.inputs.followers import FollowerGraph
from moorage.model.api.inputs import split_workloads
from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Origin, Ref, group_of
from moorage.model.workloads.builtin_kinds import BUILT_IN_KINDS

CERTS, KEDA, ESO = "cert-manager.io/v1", "keda.sh/v1alpha1", "external-secrets.io/v1"
GATEWAYS, NETWORKING, STORAGE = "gateway.networking.k8s.io/v1", "networking.k8s.io/v1", "storage.k8s.io/v1"
SNAPSHOTS, DEVICES = "snapshot.storage.k8s.io/v1", "resource.k8s.io/v1"
ACME = {"cert-manager.io/cluster-issuer": "acme"}
ANYONE = {"namespaces": {"from": "All"}}


def manifest(body):
    group, kind, metadata = group_of(body["apiVersion"]), body["kind"], body["metadata"]
    is_wide = catalog.is_cluster_scoped(group, kind) or kind == "Bundle"
    namespace = "" if is_wide else metadata.get("namespace", "default")
    return Manifest(Ref(namespace, metadata["name"], kind, group), body, Origin(""))


def refs(bodies):
    return {manifest(body).ref for body in bodies}


def graph_of(leader, *bodies):
    objects = {found.ref: found for found in map(manifest, (leader, *bodies))}
    workloads, passive, _ = split_workloads(objects, BUILT_IN_KINDS)
    return FollowerGraph(passive, BUILT_IN_KINDS), workloads.get(manifest(leader).ref)


def follow(leader, *bodies, wide=True):
    graph, workload = graph_of(leader, *bodies)
    if workload:
        return graph.of_workload(workload, cluster_wide=wide)
    return graph.of_object(manifest(leader).ref, cluster_wide=wide)


def missed(following):
    return [f"{absent} for {referrer.kind}" for absent, referrer in following.missing]


def login(name, namespace=None):
    return thing("Secret", name, api="v1", namespace=namespace)


def key(name, **more):
    return {"name": name, "key": "k", **more}


def with_secrets(*names):
    return deployment(pod=using(*names, kind="secretRef"))


def with_volume(**source):
    return deployment(pod={"volumes": [{"name": "v", **source}]})


def claim(name="data", annotations=None, **spec):
    return thing("PersistentVolumeClaim", name, spec, "v1", annotations=annotations)


def storage_class(parameters):
    prefixed = {f"csi.storage.k8s.io/{name}": value for name, value in parameters.items()}
    return thing("StorageClass", "fast", api=STORAGE, provisioner="disk.example.com", parameters=prefixed)


def certificate(name, /, **issuer):
    return thing("Certificate", name, {"secretName": name, "issuerRef": issuer}, CERTS)


def scaled(*authentications):
    triggers = [{"authenticationRef": authentication} for authentication in authentications]
    return thing("ScaledObject", "web", {"scaleTargetRef": {"name": "web"}, "triggers": triggers}, KEDA)


def ingress(name, backend, tls, annotations=None):
    spec = {"defaultBackend": {"service": {"name": backend}}, "tls": [{"secretName": tls}]}
    return thing("Ingress", name, spec, NETWORKING, annotations=annotations)


def route(name, /, *backends, home=None, hosts=(), **parent):
    rules = [{"backendRefs": [b if isinstance(b, dict) else {"name": b} for b in backends]}]
    spec = {"parentRefs": [parent] if parent else [], "hostnames": list(hosts), "rules": rules}
    return thing("HTTPRoute", name, spec, GATEWAYS, namespace=home)


def listener(name, allowed=ANYONE, **certificate):
    tls = {"certificateRefs": [{"name": name, **certificate}]}
    return {"name": name, "hostname": f"*.{name}.example", "port": 443, "allowedRoutes": allowed, "tls": tls}


def gateway(*listeners, namespace="edge", annotations=None, **spec):
    spec = {"gatewayClassName": "proxy", "listeners": list(listeners), **spec}
    return thing("Gateway", "door", spec, GATEWAYS, namespace=namespace, annotations=annotations)


def grant(namespace, source, source_namespace, /, **target):
    sources = [{"group": group_of(GATEWAYS), "kind": source, "namespace": source_namespace}]
    spec = {"from": sources, "to": [{"group": "", **target}]}
    return thing("ReferenceGrant", f"for-{source_namespace}", spec, GATEWAYS, namespace=namespace)


def account_token(name, account):
    notes = {"kubernetes.io/service-account.name": account}
    return thing("Secret", name, api="v1", annotations=notes, type="kubernetes.io/service-account-token")


def endpoints(name):
    label = {"kubernetes.io/service-name": name}
    return [
        thing("Service", name, {}, "v1"),
        thing("Endpoints", name, api="v1"),
        thing("EndpointSlice", f"{name}-1", api="discovery.k8s.io/v1", labels=label),
    ]


WITH_CLAIM = with_volume(persistentVolumeClaim={"claimName": "data"})
TO_DOOR = {"name": "door", "namespace": "edge"}

# A leader, what follows it, and what does not.
CASES = {
    "trigger authentications": (
        deployment(),
        [
            scaled({"name": "queue"}, {"name": "wide", "kind": "ClusterTriggerAuthentication"}),
            thing(
                "TriggerAuthentication",
                "queue",
                {
                    "secretTargetRef": [key("queue")],
                    "configMapTargetRef": [key("conf")],
                    "boundServiceAccountToken": [{"serviceAccountName": "reader"}],
                    "env": [{"name": "other", "parameter": "p"}],
                    "azureKeyVault": {
                        "secrets": [{"name": "other"}],
                        "credentials": {"clientSecret": {"valueFrom": {"secretKeyRef": key("azure")}}},
                    },
                },
                KEDA,
            ),
            thing("ClusterTriggerAuthentication", "wide", {"secretTargetRef": [key("wide")]}, KEDA),
            thing("ServiceAccount", "reader", api="v1"),
            *(login("queue"), login("azure"), login("wide", "keda"), config_map()),
        ],
        [login("wide"), login("other"), login("conf")],
    ),
    "a volume's Secrets": (
        WITH_CLAIM,
        [
            claim(volumeName="share"),
            thing(
                "PersistentVolume",
                "share",
                {
                    "csi": {"driver": "smb", "nodeStageSecretRef": {"name": "smb", "namespace": "storage"}},
                    "azureFile": {"secretName": "azure"},
                },
                "v1",
            ),
            thing("CSIDriver", "smb", api=STORAGE),
            *(login("smb", "storage"), login("azure")),
        ],
        [login("smb")],
    ),
    "a volume that is set aside": (
        WITH_CLAIM,
        [claim(), thing("PersistentVolume", "mine", {"claimRef": {"name": "data", "namespace": "default"}}, "v1")],
        [thing("PersistentVolume", "bound", {"claimRef": {"name": "data", "namespace": "default", "uid": "1"}}, "v1")],
    ),
    "a class's Secrets": (
        WITH_CLAIM,
        [
            claim(storageClassName="fast", annotations={"team/key": "noted"}),
            storage_class(
                {
                    "provisioner-secret-name": "admin",
                    "provisioner-secret-namespace": "storage",
                    "node-stage-secret-name": "${pvc.name}-${pvc.annotations['team/key']}",
                    "node-stage-secret-namespace": "${pvc.namespace}",
                    "node-expand-secret-name": "for-${pvc.namespace}",
                    "node-expand-secret-namespace": "storage",
                    "node-publish-secret-name": "${pvc.name}",
                    "node-publish-secret-namespace": "storage",
                }
            ),
            *(login("admin", "storage"), login("data-noted"), login("for-default", "storage")),
        ],
        [login("data", "storage"), login("data-noted", "other")],
    ),
    "a claim template's source": (
        thing(
            "StatefulSet",
            "db",
            database()["spec"]
            | {
                "volumeClaimTemplates": [
                    {"spec": {"dataSource": {"apiGroup": group_of(SNAPSHOTS), "kind": "VolumeSnapshot", "name": "s"}}}
                ]
            },
            "apps/v1",
        ),
        [
            thing("VolumeSnapshot", "s", {"source": {"volumeSnapshotContentName": "c"}}, SNAPSHOTS),
            thing("VolumeSnapshotContent", "c", {"volumeSnapshotClassName": "k"}, SNAPSHOTS),
            thing("VolumeSnapshotClass", "k", api=SNAPSHOTS),
        ],
        [thing("VolumeSnapshot", "s", {}, "example.com/v1")],
    ),
    "device classes": (
        deployment(pod={"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
        [
            thing(
                "ResourceClaimTemplate",
                "gpu",
                {"spec": {"devices": {"requests": [{"firstAvailable": [{"deviceClassName": "large"}]}]}}},
                DEVICES,
            ),
            thing("DeviceClass", "large", api=DEVICES),
        ],
        [thing("DeviceClass", "small", api=DEVICES)],
    ),
    "a SecretProviderClass": (
        deployment(
            pod=using("synced", kind="secretRef")
            | {"volumes": [{"name": "v", "csi": {"driver": "d", "volumeAttributes": {"secretProviderClass": "a"}}}]}
        ),
        [
            thing("SecretProviderClass", name, spec, "secrets-store.csi.x-k8s.io/v1")
            for name, spec in (("a", {}), ("b", {"secretObjects": [{"secretName": "synced"}]}))
        ],
        [],
    ),
    "a chain of issuers": (
        with_secrets("tls"),
        [
            certificate("tls", name="ca", kind="ClusterIssuer", group=""),
            thing("ClusterIssuer", "ca", {"ca": {"secretName": "root"}}, CERTS),
            certificate("root", name="self") | {"metadata": {"name": "root", "namespace": "cert-manager"}},
            thing("Issuer", "self", {"selfSigned": {}}, CERTS, namespace="cert-manager"),
        ],
        [certificate("other", name="ca", kind="ClusterIssuer"), thing("Issuer", "ca", {}, CERTS), login("root")],
    ),
    "an Ingress that asks for its certificate": (
        deployment(),
        [
            service(),
            ingress("web", "web", "wildcard", ACME),
            thing(
                "ClusterIssuer",
                "acme",
                {
                    "acme": {
                        "privateKeySecretRef": {"name": "made"},
                        "solvers": [{"dns01": {"cloudflare": {"apiTokenSecretRef": key("dns")}}}],
                    }
                },
                CERTS,
            ),
            login("dns", "cert-manager"),
        ],
        [ingress("api", "api", "wildcard", ACME), service("api", "api")],
    ),
    "the one Ingress that a Secret takes": (
        with_secrets("wildcard"),
        [ingress("api", "api", "wildcard", ACME)],
        [ingress("blog", "blog", "wildcard", ACME), service("api", "api")],
    ),
    "a Certificate in place of an Ingress": (
        with_secrets("wildcard"),
        [certificate("wildcard", name="acme", kind="ClusterIssuer")],
        [ingress("api", "api", "wildcard", ACME)],
    ),
    "an injected CA": (
        thing(
            "ValidatingWebhookConfiguration",
            "check",
            api="admissionregistration.k8s.io/v1",
            annotations={"cert-manager.io/inject-ca-from": "default/tls"},
        ),
        [certificate("tls", name="self"), thing("Issuer", "self", {}, CERTS)],
        [],
    ),
    "external and sealed Secrets": (
        with_secrets("db", "renamed", "sealed"),
        [
            thing("ExternalSecret", "db", {"secretStoreRef": {"name": "vault"}}, ESO),
            thing(
                "ExternalSecret",
                "second",
                {
                    "secretStoreRef": {"name": "cloud", "kind": "ClusterSecretStore"},
                    "target": {"name": "renamed", "template": {"templateFrom": [{"configMap": {"name": "conf"}}]}},
                    "dataFrom": [{"sourceRef": {"generatorRef": {"kind": "Password", "name": "random"}}}],
                },
                ESO,
            ),
            thing(
                "SecretStore",
                "vault",
                {
                    "provider": {
                        "vault": {
                            "caProvider": key("ca", type="ConfigMap"),
                            "auth": {"tokenSecretRef": key("token"), "ldap": {"secretRef": key("x", namespace="bank")}},
                        }
                    }
                },
                ESO,
            ),
            thing(
                "ClusterSecretStore",
                "cloud",
                {"provider": {"oracle": {"auth": {"privatekey": key("pem", namespace="eso"), "user": key("own")}}}},
                ESO,
            ),
            thing("Password", "random", {}, "generators.external-secrets.io/v1alpha1"),
            thing("SealedSecret", "sealed", {}, "bitnami.com/v1alpha1"),
            *(config_map(), config_map("ca"), login("token"), login("pem", "eso"), login("own")),
        ],
        [
            thing("ExternalSecret", "other", {"secretStoreRef": {"name": "vault"}}, ESO),
            *(login("x", "bank"), login("ca"), login("own", "eso")),
        ],
    ),
    "producers for many namespaces": (
        deployment(pod=using("roots") | {"imagePullSecrets": [{"name": "pull"}]}),
        [
            thing("Namespace", "default", api="v1", labels={"pulls": "yes"}),
            thing(
                "ClusterExternalSecret",
                "pull",
                {"namespaceSelectors": [{"matchLabels": {"pulls": "yes"}}], "externalSecretSpec": {}},
                ESO,
                annotations={"moorage.dev/followers": "Namespace/default"},
            ),
            thing(
                "Bundle",
                "roots",
                {"sources": [{"secret": key("root")}], "target": {"configMap": {"key": "k"}}},
                "trust.cert-manager.io/v1alpha1",
            ),
            login("root", "cert-manager"),
        ],
        [thing("ClusterExternalSecret", "far", {"externalSecretName": "pull", "namespaces": ["other"]}, ESO)],
    ),
    "a shared Gateway": (
        deployment(),
        [
            service(),
            route("web", "web", "api", hosts=["www.shop.example"], **TO_DOOR),
            gateway(listener("shop"), listener("blog")),
            thing(
                "GatewayClass",
                "proxy",
                {"parametersRef": {"group": "", "kind": "ConfigMap", "name": "conf", "namespace": "edge"}},
                GATEWAYS,
            ),
            *(config_map(namespace="edge"), login("shop", "edge")),
        ],
        [
            *(service("api", "api"), route("api", "api", **TO_DOOR), login("blog", "edge")),
            thing("Gateway", "door", {}, "networking.istio.io/v1", namespace="edge"),
        ],
    ),
    "a listener by its name": (
        route("web", **TO_DOOR, sectionName="blog"),
        [
            gateway(listener("shop", namespace="vault"), listener("blog", namespace="default")),
            *(login("blog"), grant("default", "Gateway", "edge", kind="Secret")),
        ],
        [login("shop", "vault"), grant("vault", "Gateway", "edge", kind="Secret")],
    ),
    "a ListenerSet": (
        route("web", kind="ListenerSet", name="mine"),
        [
            thing("ListenerSet", "mine", {"parentRef": TO_DOOR, "listeners": [listener("shop")]}, GATEWAYS),
            *(gateway(listener("blog"), allowedListeners=ANYONE), login("shop")),
        ],
        [login("blog", "edge")],
    ),
    "a Gateway on its own": (
        gateway(listener("shop"), listener("blog", namespace="bank"), listener("news", namespace="bank")),
        [login("shop", "edge"), login("news", "bank"), grant("bank", "Gateway", "edge", kind="Secret", name="news")],
        [login("blog", "bank"), login("blog", "edge"), grant("bank", "Gateway", "elsewhere", kind="Secret")],
    ),
    "what points at a Service": (
        deployment(),
        [
            service(),
            route("far", {"name": "web", "namespace": "default"}, home="edge"),
            route("mesh", name="web", kind="Service", group=""),
            grant("default", "HTTPRoute", "edge", kind="Service"),
            thing(
                "BackendTLSPolicy",
                "web",
                {
                    "targetRefs": [{"group": "", "kind": "Service", "name": "web"}],
                    "validation": {"caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "conf"}]},
                },
                GATEWAYS,
            ),
            config_map(),
        ],
        [
            thing("Endpoints", "web", api="v1"),
            route("knative", {"name": "web", "kind": "Service", "group": "serving.knative.dev"}),
            thing("Route", "web", {"to": {"name": "web"}}, "serving.knative.dev/v1"),
            grant("default", "Gateway", "other", kind="Secret"),
        ],
    ),
    "a backend without pods": (
        deployment(),
        [service(), route("web", "web", "legacy", {"name": "far", "namespace": "bank"}), *endpoints("legacy")],
        [route("other", "legacy"), thing("Service", "far", {}, "v1", namespace="bank")],
    ),
    "a Service without a selector": (endpoints("db")[0], endpoints("db")[1:], endpoints("other")),
    "an account's token": (
        deployment(pod={"serviceAccountName": "sa"}),
        [thing("ServiceAccount", "sa", api="v1"), account_token("token", "sa")],
        [account_token("other", "other")],
    ),
    "a token's account": (
        with_secrets("token"),
        [account_token("token", "sa"), thing("ServiceAccount", "sa", api="v1")],
        [],
    ),
    "autoscalers": (
        deployment(),
        [
            thing(
                "VerticalPodAutoscaler",
                "web",
                {"targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}},
                "autoscaling.k8s.io/v1",
            )
        ],
        [thing("ScaledObject", "x", {"scaleTargetRef": {"apiVersion": "example.com/v1", "name": "web"}}, KEDA)],
    ),
}
each_case = pytest.mark.parametrize(("leader", "followers", "strangers"), CASES.values(), ids=list(CASES))


@each_case
def test_what_follows(leader, followers, strangers):
    following = follow(leader, *followers, *strangers)
    assert (following.found, missed(following)) == (refs(followers), [])


@each_case
def test_nothing_outside_the_namespace_follows_under_a_namespaced_policy(leader, followers, strangers):
    home = manifest(leader).ref.namespace
    assert follow(leader, *followers, *strangers, wide=False).found <= {
        ref for ref in refs(followers) if ref.namespace == home
    }


def spoiled(value, junk):
    """The value with junk in one place, for each place."""
    for step in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for entry in (junk, *spoiled(value[step], junk)):
            changed = copy.copy(value)
            changed[step] = entry
            yield changed


@each_case
def test_no_malformed_field_stops_the_walk(leader, followers, strangers):
    for body in followers:
        if body["kind"] == "Service":
            continue  # Its selector is checked when it is read.
        envelope = {field: body[field] for field in ("apiVersion", "kind", "metadata")}
        content = {field: value for field, value in body.items() if field not in envelope}
        others = [other for other in followers if other is not body]
        for junk in (None, 7, "text", [[]], {"name": {}, "kind": []}):
            for changed in spoiled(content, junk):
                assert follow(leader, envelope | changed, *others).found <= refs(followers)


@pytest.mark.parametrize(
    ("allowed", "follows"),
    [
        (None, False),
        ({"from": "Same"}, False),
        ({"from": "All"}, True),
        ({"from": "Selector", "selector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}}, True),
        ({"from": "Selector", "selector": {"matchLabels": {"team": "bank"}}}, False),
        ({"from": "Selector", "selector": {"matchLabels": 7}}, False),
    ],
)
def test_a_gateway_of_another_namespace_follows_only_a_route_that_it_lets_in(allowed, follows):
    edge = [gateway(listener("shop", {"namespaces": allowed})), login("shop", "edge")]
    assert follow(route("web", **TO_DOOR), *edge).found == (refs(edge) if follows else set())


def test_a_class_that_stays_behind_still_brings_the_secret_of_the_namespace():
    fast = storage_class({"node-stage-secret-name": "disk", "node-stage-secret-namespace": "${pvc.namespace}"})
    near = [claim(storageClassName="fast"), login("disk")]
    assert follow(WITH_CLAIM, fast, *near, wide=False).found == refs(near)


@pytest.mark.parametrize(
    ("creation", "follows", "is_missed"), [("Orphan", True, False), ("Merge", True, True), ("None", False, True)]
)
def test_an_external_secret_stands_in_only_for_a_secret_that_it_creates(creation, follows, is_missed):
    external = thing("ExternalSecret", "db", {"target": {"creationPolicy": creation}}, ESO)
    following = follow(with_secrets("db"), external)
    assert (bool(following.found), bool(following.missing)) == (follows, is_missed)


def test_what_a_follower_lacks_is_missed_but_not_what_the_platform_usually_has():
    following = follow(
        with_secrets("own", "public"),
        certificate("own", name="ca"),
        certificate("public", name="acme", kind="ClusterIssuer"),
        scaled({"name": "queue"}, {"name": "wide", "kind": "ClusterTriggerAuthentication"}),
        *(service(), route("web", "web", **TO_DOOR)),
    )
    assert missed(following) == [
        "Issuer default/ca for Certificate",
        "TriggerAuthentication default/queue for ScaledObject",
    ]


def test_a_producer_can_be_replaced_under_a_workload_that_stays():
    graph, workload = graph_of(with_secrets("tls"), certificate("tls", name="ca"))
    assert graph.named_by(workload) == (frozenset(), ())


def test_each_cluster_gets_the_shared_gateway_with_only_its_own_routes_and_certificates(cli):
    world = [cluster("a"), cluster("b"), gateway(listener("shop"), listener("blog"), namespace="default")]
    world.append(thing("Issuer", "ca", {"ca": {"secretName": "key"}}, CERTS))
    for name, target in (("shop", "a"), ("blog", "b")):
        world += [
            policy("Single", name, select=[{"kind": "Deployment", "name": name}], targets={"names": [target]}),
            *(deployment(name), service(name, name), certificate(name, name="ca")),
            route(name, name, hosts=[f"www.{name}.example"], name="door"),
        ]

    assert cli.render([*world, secret("key")]).codes == set()

    for name, target in (("shop", "a"), ("blog", "b")):
        own = {f"{kind}/{name}" for kind in ("Deployment", "Service", "HTTPRoute", "Certificate")}
        assert cli.rendered(target).keys() == own | {"Gateway/door", "Issuer/ca", "Secret/key"}
