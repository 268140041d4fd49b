"""What the soak holds against the fleet and the controller. Each check gives a list of faults."""

import re
from collections import Counter
from typing import NamedTuple

from soak.churn import FOLLOWERS

from moorage.model.core.objects import dig

RESERVED = "moorage-reserved"
# What a quiet moment may show beyond the first one: a share for memory, else a number.
_SHARES = {"blocks": 0.02, "resident": 0.1}
_MARGINS = {"tasks": 4, "descriptors": 12, "threads": 6, "series": 30}


class ObservedWorkload(NamedTuple):
    # By the name of the workload or reservation: a Placement's spec.
    records: dict
    # By cluster, kind and the name of the workload or reservation: a UID, and replicas.
    copies: dict


def sight(hub, members):
    records = {body["spec"]["workload"]["name"]: body["spec"] for body in hub.list("Placement")}
    copies = {}
    # Twice, so that a copy which moves between two lists is in one of them.
    for name, api in [*members.items()] * 2:
        for kind in ("Deployment", *FOLLOWERS):
            for body in api.list(kind):
                copies[name, kind, body["metadata"]["name"]] = _essence(body)
        for kind in ("Deployment", "Job"):
            for body in api.list(kind, RESERVED):
                owner = re.search(r"reserve-\d+|$", body["metadata"]["name"])[0] or body["metadata"]["name"]
                copies[name, f"reserved {kind}", owner] = _essence(body)
    return ObservedWorkload(records, {key: copy for key, copy in copies.items() if key[2] != "kube-root-ca.crt"})


def _essence(body):
    return body["metadata"]["uid"], dig(body, "/spec/replicas")


def _targets(record):
    return {target["name"]: target["replicas"] for target in record.get("targets", ())}


def losses(wishes, before, after):
    """Holds at any moment, however the controller is treated."""
    found = []
    for name, wish in wishes.items():
        was, now = (_targets(seen.records.get(name, {})) for seen in (before, after))
        if was and (not now or (wish.role == "tenant" and now != was)):
            found.append(f"lost: the record of {name} was {was}, and is {now}")
    running = {name for _, kind, name in after.copies if kind.endswith("Deployment")}
    for key, (uid, _) in before.copies.items():
        cluster, kind, name = key
        if name not in wishes:
            continue
        is_same = key in after.copies and after.copies[key][0] == uid
        if not (is_same if wishes[name].role == "steady" else name in running or not kind.endswith("Deployment")):
            found.append(f"lost: {kind} {name} on {cluster} was deleted")
    return found


def differences(wishes, seen):
    """Holds once the controller has caught up: the members have what is recorded, and nothing else."""
    found = [f"leaked: the record of {name}" for name in seen.records.keys() - wishes.keys()]
    wanted = {}
    for name, wish in wishes.items():
        record = seen.records.get(name, {})
        targets = _targets(record)
        if sum(targets.values()) != wish.count or record.get("retiring"):
            found.append(f"unsettled: {name} asks for {wish.count}, and its record is {record}")
        for cluster, count in targets.items() if wish.role != "tenant" else ():
            if wish.role == "reserve":
                wanted[cluster, "reserved Deployment", name] = count
            else:
                wanted |= {(cluster, kind, name): None for kind in FOLLOWERS} | {(cluster, "Deployment", name): count}
    for key, count in wanted.items():
        if key not in seen.copies or seen.copies[key][1] != count:
            found.append("lost: {1} {2} on {0} is not as recorded".format(*key))
    for cluster, kind, name in seen.copies.keys() - wanted.keys():
        if not (kind == "reserved Job" and (cluster, "reserved Deployment", name) in wanted):
            found.append(f"leaked: {kind} {name} on {cluster}")
    return found


def stray_pods(wishes, members):
    wanted = Counter()
    for wish in wishes.values():
        wanted[wish.role] += wish.count
    counts = {None: wanted["steady"] + wanted["roaming"], RESERVED: wanted["reserve"]}
    seen = {namespace: sum(len(api.ready(namespace)) for api in members.values()) for namespace in counts}
    return [] if seen == counts else [f"unsettled: the ready pods are {seen}, not {counts}"]


def growth(first, last):
    most = {key: first[key] * (1 + share) for key, share in _SHARES.items()}
    most |= {key: first[key] + margin for key, margin in _MARGINS.items()}
    return [f"grew: {key}, from {first[key]} to {last[key]}" for key in most if last[key] > most[key]]
