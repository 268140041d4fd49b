"""Conditions that other controllers add to Moorage's objects."""

import json

from builders import deployment, policy, reservation
from clusters import eventually, run

from moorage.kube.transport import Request
from moorage.model.core.objects import dig

# Only these two fields are required of a condition.
THEIRS = {"type": "example.com/Approved", "status": "True"}


def test_another_controllers_condition_is_kept(shop):
    def status(kind, name):
        return dig(shop.api.get(kind, name), "/status") or {}

    def put(count):
        shop.put(policy(), deployment(replicas=count), reservation(count=count))
        eventually(lambda: status("Placement", "web-deployment").get("ready") == f"{count}/{count}")
        eventually(lambda: status("Reservation", "r").get("warm") == count)

    subjects = [("Placement", "web-deployment"), ("Reservation", "r")]
    put(1)
    for kind, name in subjects:
        resource, before = shop.api.resource(kind), status(kind, name)["conditions"]
        body = {"apiVersion": resource.api_version, "kind": kind, "status": {"conditions": [THEIRS]}}
        path, encoded = resource.path(shop.api.namespace, name, "status"), json.dumps(body).encode()
        apply = Request("PATCH", path, {"fieldManager": "theirs"}, encoded, "application/apply-patch+yaml")
        after = json.loads(run(shop.api.client.transport.send(apply)))["status"]["conditions"]
        assert {found["type"] for found in after} == {found["type"] for found in (*before, THEIRS)}
    put(2)
    assert [status(*subject)["conditions"].count(THEIRS) for subject in subjects] == [1, 1]
