"""Whoever writes a Shard on a hub gets hold of no credential that was not meant for shards."""

import asyncio
import base64
import json
import ssl
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp import web
from builders import as_list, shard, thing
from callers import certify

import moorage
from moorage.hub.loops.cluster_registry import ClusterRegistry
from moorage.hub.loops.shard_credentials import lists_host
from moorage.hub.loops.shards import ShardWatch
from moorage.hub.settings import Settings
from moorage.kube.config import Access, Kubeconfig, Server, User

HOME = "moorage-system"
MARK = {"moorage.dev/shard-credentials": "true"}
NAMED = {"namespace": HOME, "name": "loads"}


def discovery(group, version, kind):
    resource = {"resource": f"{kind.lower()}s", "responseKind": {"kind": kind}, "scope": "Cluster", "verbs": ["get"]}
    item = {"metadata": {"name": group}, "versions": [{"version": version, "resources": [resource]}]}
    return {"kind": "APIGroupDiscoveryList", "items": [item]}


class World:
    """A hub's Secrets, and two servers. `root` is the hub or a kcp, and `shard` notes the tokens that it is sent."""

    def __init__(self):
        self.secrets, self.heard, self.options, self.client = {}, [], {}, None

    def find(self, ref):
        body = self.secrets.get((ref.namespace, ref.name))
        return body and SimpleNamespace(manifest=SimpleNamespace(body=body, labels=body["metadata"]["labels"]))

    def add_secret(self, namespace=HOME, labels=MARK, **keys):
        keys = {"ca.crt": Path("ca.crt").read_text(), "hosts": self.shard.removeprefix("https://"), **keys}
        data = {key: base64.b64encode(value.encode()).decode() for key, value in keys.items()}
        self.secrets[namespace, "loads"] = {"metadata": {"labels": labels}, "data": data}

    @property
    def kubeconfig(self):
        authority = base64.b64encode(Path("ca.crt").read_bytes()).decode()
        return json.dumps(
            {
                "clusters": [{"name": "c", "cluster": {"server": self.root, "certificate-authority-data": authority}}],
                "users": [{"name": "c", "user": {"token": "admin"}}],
                "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            }
        )

    async def answer_as_shard(self, request):
        self.heard.append(request.headers.get("Authorization"))
        if request.path == "/metrics":
            return web.Response(text='kcp_logicalcluster_count{shard="s"} 7\n')
        return web.json_response({"count": 7})

    async def answer_as_root(self, request):
        pages = {
            "/api": discovery("", "v1", "Secret"),
            "/apis": discovery("example.com", "v1", "Cell"),
            "/api/v1/secrets/c": {"count": 1234},
            "/apis/example.com/v1/cells/c": {"count": 7},
        }
        shards = {"metadata": {}, "items": [{"metadata": {"name": "s"}, "spec": {"baseURL": self.shard}}]}
        return web.json_response(pages.get(request.path, shards))

    def endpoint(self, **fields):
        return shard("s", load={"endpoint": {"url": f"{self.shard}/count", **fields}})

    @asynccontextmanager
    async def watching(self, body):
        """Gives a function that waits for a reading of which something is true."""
        config = Kubeconfig()
        config.add(self.kubeconfig.encode(), "kubeconfig")
        hub = Access("hub", Server(self.root, str(Path("ca.crt").resolve())), User(token="the-controllers"))
        settings = Settings(identity="i", kubeconfig=lambda: config, hub=hub, probe_seconds=0.02, **self.options)
        watch = ShardWatch(ClusterRegistry(self, settings, None, None), settings, None, lambda _: None)
        inputs = moorage.load(as_list([body]))

        async def reading(is_wanted=lambda told: True):
            while True:
                found = await watch.readings_of(inputs.targets, inputs.pools)
                load = found.loads.get("s")
                told = found.troubles.get("p") or (load and (load.trouble or load.reported))
                if told is not None and is_wanted(told):
                    return told
                await asyncio.sleep(0.01)

        running = asyncio.create_task(watch.run())
        try:
            yield reading
        finally:
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)

    async def read(self, body):
        async with self.watching(body) as reading:
            return await reading()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    certify("ca", "server", "client")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.crt", "server.key")

    @asynccontextmanager
    async def serving(handler):
        runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        try:
            yield f"https://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def within(test):
        world = World()
        world.tls = tls
        async with serving(world.answer_as_root) as world.root, serving(world.answer_as_shard) as world.shard:
            await asyncio.wait_for(test(world), 30)

    return lambda test: asyncio.run(within(test))


def test_no_file_is_sent_by_default(run):
    @run
    async def _(world):
        Path("token").write_text("the-controllers")
        for fields in (
            {"tokenFile": "token", "tls": {"ca": "ca.crt"}},
            {"tls": {"ca": "ca.crt", "cert": "client.crt", "key": "client.key"}},
        ):
            told = await world.read(world.endpoint(**fields))
            assert world.heard == []
            assert "--shard-credentials-dir" in told
        assert "Put it in a Secret" in await world.read(world.endpoint(token="plain"))


def test_files_come_only_from_the_folder(run):
    @run
    async def _(world):
        # As the kubelet mounts a Secret.
        Path("given/..2027").mkdir(parents=True)
        Path("given/..data").symlink_to("..2027")
        for name, text in (("token", "meant"), ("ca.crt", Path("ca.crt").read_text())):
            Path("given/..2027", name).write_text(text)
            Path("given", name).symlink_to(f"..data/{name}")
        Path("given-not").write_text("the-controllers")
        Path("given/link").symlink_to("../given-not")
        Path("given/up").symlink_to("..")
        Path("given/loop").symlink_to("loop")
        world.options = {"shard_credentials_dir": Path("given")}

        def naming(file):
            return world.endpoint(tokenFile=file, tls={"ca": "ca.crt"})

        for file in (
            "../given-not",
            str(Path("given-not").resolve()),
            "link",
            "up/given-not",
            "../no",
            "loop",
            ".",
            "\0",
        ):
            assert "is not a file in the controller's --shard-credentials-dir" in await world.read(naming(file))
        assert world.heard == []
        assert [await world.read(naming(file)) for file in ("token", str(Path("given/token").absolute()))] == [7, 7]
        assert set(world.heard) == {"Bearer meant"}


@pytest.mark.parametrize(
    ("secret", "remedy"),
    [
        ({"labels": {}}, "moorage.dev/shard-credentials=true"),
        ({"namespace": "shop"}, "in moorage-system"),
        ({"hosts": ""}, 'to the key "hosts"'),
        ({"hosts": "127.0.0.1:1 localhost"}, 'to the key "hosts"'),
    ],
)
def test_a_secret_must_be_meant_for_shards_and_for_the_host(run, secret, remedy):
    @run
    async def _(world):
        world.add_secret(token="t", **secret)
        assert remedy in await world.read(
            world.endpoint(secretRef=NAMED | {"namespace": secret.get("namespace", HOME)})
        )
        assert world.heard == []


def test_a_secret_is_heeded_as_it_is_rotated_and_revoked(run):
    @run
    async def _(world):
        world.tls.load_verify_locations("ca.crt")
        world.tls.verify_mode = ssl.CERT_REQUIRED
        pair = {"tls.crt": Path("client.crt").read_text(), "tls.key": Path("client.key").read_text()}
        world.add_secret(token="one\n", **pair)
        async with world.watching(world.endpoint(secretRef=NAMED)) as reading:
            assert (await reading(), set(world.heard)) == (7, {"Bearer one"})
            world.add_secret(token="two", **pair)
            await reading(lambda _: world.heard[-1] == "Bearer two")
            world.secrets.clear()
            assert "moorage-system/loads" in await reading(lambda told: told != 7)


def test_a_connection_names_no_members_kubeconfig_and_reads_no_secret(run):
    @run
    async def _(world):
        field = {"apiVersion": "example.com/v1", "kind": "Cell", "name": "c", "path": "/count"}
        cell = shard("s", load={"status": field | {"connection": {"secretRef": NAMED}}})
        world.add_secret(labels={}, kubeconfig=world.kubeconfig)
        assert "moorage.dev/shard-credentials=true" in str(await world.read(cell))
        world.add_secret(kubeconfig=world.kubeconfig)
        assert await world.read(cell) == 7
        assert await world.read(shard("s", load={"status": field})) == 7
        of_secret = shard("s", load={"status": field | {"apiVersion": "v1", "kind": "Secret"}})
        assert "not read from a Secret" in str(await world.read(of_secret))


@pytest.mark.parametrize("load", ["metrics", "index"])
def test_kcp_cannot_point_the_controllers_credentials_elsewhere(run, load):
    @run
    async def _(world):
        def pool(connection):
            return thing("ShardPool", "p", {"capacity": 10, "kcp": {"connection": connection, "load": load}})

        world.add_secret(kubeconfig=world.kubeconfig, hosts="other.invalid")
        for connection in ({}, {"context": "c"}, {"secretRef": NAMED}):
            told = await world.read(pool(connection))
            assert world.heard == []
            assert '"hosts"' in told
        world.add_secret(kubeconfig=world.kubeconfig)
        await world.read(pool({"secretRef": NAMED}))
        assert set(world.heard) == {"Bearer admin"}


@pytest.mark.parametrize(
    ("hosts", "address", "is_listed"),
    [
        ("a.test, B.test\nc.test", "https://b.test:8443", True),
        ("a.test:443", "https://a.test", True),
        ("a.test:443", "https://a.test:8443", False),
        ("*.a.test", "https://s-1.a.test", True),
        ("*.a.test", "https://s-1.a.test.evil.test", False),
        ("*.a.test", "https://a.test", False),
        ("a.test", "https://a.test@evil.test", False),
        ("a.test", "https://b.a.test", False),
        ("[2001:db8::1]:443", "https://[2001:db8::1]", True),
        ("*", "https://a.test", False),
        ("a.test", "https://[", False),
    ],
)
def test_hosts(hosts, address, is_listed):
    assert lists_host(hosts, address) == is_listed
