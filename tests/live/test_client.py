"""The client against a real API server."""

import asyncio
import json

import pytest
from builders import config_map
from clusters import eventually, run

from moorage.kube import client, informer
from moorage.kube.client import Version
from moorage.kube.errors import ApiError
from moorage.kube.informer import Informer


def test_a_write_is_refused_unless_the_object_is_as_it_was_seen(fleet):
    api, body = fleet.hub, config_map(namespace=fleet.namespace)
    api.enter()
    resource = api.resource("ConfigMap")
    made = json.loads(run(api.client.apply(resource, body, None)))["metadata"]
    seen = Version(made["uid"], made["resourceVersion"])

    def refused(write):
        with pytest.raises(ApiError) as caught:
            run(write)
        return caught.value.status in (409, 422)

    assert refused(api.client.apply(resource, body, None))
    api.patch("ConfigMap", "conf", {"data": {"k": "theirs"}})
    assert refused(api.client.apply(resource, body, seen))
    assert refused(api.client.delete(resource, fleet.namespace, "conf", seen))
    api.delete("ConfigMap", "conf")
    assert refused(api.client.apply(resource, body, seen))
    api.create(body)
    assert refused(api.client.delete(resource, fleet.namespace, "conf", Version(seen.uid)))


def test_an_apply_keeps_characters_that_are_special_in_yaml_alone(fleet):
    characters = map(chr, [*range(0x100), 0x2028, 0x2029, 0xFEFF, 0xFFFE, 0xFFFF, 0x1F600])
    api, data = fleet.hub, {f"k{ord(c)}": f"a {c} b\\{c}" for c in characters}
    api.enter()
    resource, body = api.resource("ConfigMap"), config_map(namespace=fleet.namespace) | {"data": data}
    assert json.loads(run(api.client.apply(resource, body, None)))["data"] == data


@pytest.mark.parametrize("fault", ["stop", "freeze"])
def test_a_mirror_keeps_its_objects_through_a_fault_and_then_catches_up(fleet, fault, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 3)
    monkeypatch.setattr(informer, "WATCH_SECONDS", 1)
    api = fleet.hub
    api.enter()
    api.create(*(config_map(f"c{number}") for number in range(6)))
    eventually(lambda: api.get("ConfigMap", "kube-root-ca.crt"))
    copy = Informer(api.client, api.resource("ConfigMap"), json.loads, namespace=fleet.namespace)

    async def start():
        return asyncio.create_task(copy.follow())

    following = run(start())
    fleet.cleanup.callback(following.get_loop().call_soon_threadsafe, following.cancel)
    eventually(lambda: len(copy.items) == 7)
    with fleet.broken("hub", fault):
        eventually(lambda: not copy.current)
        assert len(copy.items) == 7
    api.delete("ConfigMap", "c0")
    api.create(config_map("new"))
    eventually(lambda: copy.current and sorted(name for _, name in copy.items) == api.names("ConfigMap"))
