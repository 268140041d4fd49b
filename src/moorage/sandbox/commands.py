"""The command lines of a control plane."""

import sys
from pathlib import Path

from moorage.sandbox.layout import Description, Plane, home_of

SIMULATOR = "simulator"
_HUB_CONTROLLERS = "namespace garbage-collector serviceaccount serviceaccount-token clusterrole-aggregation"
_MEMBER_CONTROLLERS = (
    f"{_HUB_CONTROLLERS} deployment replicaset replicationcontroller statefulset daemonset job cronjob "
    "ttl-after-finished horizontal-pod-autoscaler disruption resourcequota node-lifecycle taint-eviction "
    "pod-garbage-collector persistentvolume-binder persistentvolumeclaim-protection persistentvolume-protection "
    "ephemeral-volume resourceclaim"
)


def command_lines(folder: Path, description: Description, plane: Plane) -> dict[str, list[str]]:
    """In the order in which they start."""
    keys, home = folder / ".keys", home_of(folder, plane)
    authority, certificate, key = keys / "ca.crt", keys / "server.crt", keys / "server.key"
    clients, peers = (f"https://127.0.0.1:{port}" for port in plane.etcd_ports)
    tls = {"cert-file": certificate, "key-file": key, "trusted-ca-file": authority, "client-cert-auth": "true"}
    client = {"kubeconfig": home / "kubeconfig", "secure-port": 0, "leader-elect": "false"}
    client |= {"kube-api-qps": 200, "kube-api-burst": 400}
    is_ordinary_hub = description.settings.hub_controllers and not plane.has_nodes
    controllers = (_MEMBER_CONTROLLERS if plane.has_nodes or is_ordinary_hub else _HUB_CONTROLLERS).split()
    if not plane.has_nodes:
        controllers.append("root-ca-certificate-publisher")
    if is_ordinary_hub:
        controllers += ["endpoints", "endpointslice"]
    flags: dict[str, dict[str, object]] = {
        "etcd": {
            "data-dir": home / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            # An etcd before 3.4.31 cannot be asked for progress, so a watch on a quiet resource would time out.
            "experimental-watch-progress-notify-interval": "1s",
            **tls,
            **{f"peer-{name}": value for name, value in tls.items()},
        },
        "kube-apiserver": {
            "etcd-servers": clients,
            "etcd-cafile": authority,
            "etcd-certfile": certificate,
            "etcd-keyfile": key,
            "secure-port": plane.port,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "client-ca-file": authority,
            "authorization-mode": "RBAC",
            "admission-control-config-file": keys / "admission.yaml",
            "allow-privileged": "true",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": keys / "accounts.key",
            "service-account-signing-key-file": keys / "accounts.key",
            "service-cluster-ip-range": "10.96.0.0/16",
            # A Service has no endpoints here, so a call to a webhook fails at once, and never leaves the machine.
            "enable-aggregator-routing": "true",
            "feature-gates": "WatchList=false",
        },
        "kube-controller-manager": {
            **client,
            "controllers": ",".join(f"{name}-controller" for name in controllers),
            "service-account-private-key-file": keys / "accounts.key",
            "root-ca-file": authority,
            # The hub's admission policies tell controllers by their accounts.
            "use-service-account-credentials": str(is_ordinary_hub).lower(),
            # Simulated nodes send no heartbeats, so a frozen cluster wakes with all its pods.
            "node-monitor-grace-period": "8760h",
        },
    }
    if plane.has_nodes:
        flags["kube-scheduler"] = {
            "config": home / "scheduler.yaml",
            "secure-port": 0,
            # Woken by a claim's binding, it may still read the unbound claim, and then park the pod for five minutes.
            # It looks for such pods twice a minute.
            "pod-max-in-unschedulable-pods-duration": "5s",
        }
    lines = {
        name: [description.programs[name], *(f"--{flag}={value}" for flag, value in given.items())]
        for name, given in flags.items()
    }
    if plane.has_nodes:
        lines[SIMULATOR] = [sys.executable, "-m", "moorage.sandbox.simulator", str(folder), plane.name]
    return lines
