"""Kubeconfigs and the HTTP transport, against small servers on loopback."""

import asyncio
import json
import os
import socket
import ssl
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest
import yaml
from aiohttp import web
from cryptography import x509
from msgspec import structs

from moorage.kube.client import Client
from moorage.kube.config import Kubeconfig, untrusted_access
from moorage.kube.discovery import PODS
from moorage.kube.errors import ApiError, ConfigError, KubeError, UnreachableError
from moorage.kube.http import CONCURRENCY
from moorage.kube.informer import Informer
from moorage.kube.transport import Request
from moorage.sandbox.certificates import Authority, _name

ASK = Request("GET", "/")


def kubeconfig(server, user=None, name="c", **cluster):
    return yaml.safe_dump(
        {
            "current-context": name,
            "clusters": [{"name": name, "cluster": {"server": server, **cluster}}],
            "users": [{"name": name, "user": user or {}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        }
    )


@asynccontextmanager
async def serving(handler, folder, user=None, authority=None, **cluster):
    authority, tls = authority or Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (folder / "ca.crt").write_bytes(authority.certificate)
    (folder / "server.pem").write_bytes(b"".join(authority.issue("server")))
    tls.load_cert_chain(folder / "server.pem")
    runner = web.ServerRunner(web.Server(handler), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    address = f"https://127.0.0.1:{runner.addresses[0][1]}"
    (folder / "config").write_text(kubeconfig(address, user, **{"certificate-authority": "ca.crt"} | cluster))
    try:
        async with Client.to(Kubeconfig.load(folder / "config").access()) as client:
            yield client
    finally:
        await runner.cleanup()


def asynchronous(test):
    def run(tmp_path):
        asyncio.run(test(tmp_path))

    return run


def test_files_merge_as_in_kubectl(tmp_path, monkeypatch):
    (tmp_path / "1").write_text(kubeconfig("https://first", name="no"))
    (tmp_path / "2").write_text(kubeconfig("https://second", name="no"))
    (tmp_path / "3").write_text(kubeconfig("https://third", {"tokenFile": "token"}, "1.10"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("absent", "1", "2", "3")))
    config = Kubeconfig.load()
    assert config.access().server.server == "https://first"
    assert config.access("1.10").user.token_file == str(tmp_path / "token")
    with pytest.raises(ConfigError, match="cannot read"):
        Kubeconfig.load(tmp_path / "absent")


def test_a_broken_kubeconfig_is_not_quoted():
    with pytest.raises(ConfigError) as caught:
        Kubeconfig().add(b"users:\n- user: {token: 'hunter2\n", "config")
    assert ("hunter2" in str(caught.value), caught.value.line) == (False, 3)


@pytest.mark.parametrize(
    "user", [{"exec": {"command": "true", "apiVersion": "v1"}}, {"tokenFile": "t"}, {"client-key": "k"}]
)
def test_an_untrusted_kubeconfig_runs_no_program_and_names_no_file(user):
    with pytest.raises(ConfigError, match="runs a program or names a file"):
        untrusted_access(kubeconfig("https://127.0.0.1:1", user).encode(), "secret")


def accepting(tokens):
    async def handler(request):
        return web.Response(status=200 if request.headers["Authorization"] == f"Bearer {tokens[-1]}" else 401)

    return handler


@asynchronous
async def test_a_token_file_is_read_again_when_it_is_refused(folder):
    tokens = []
    async with serving(accepting(tokens), folder, {"tokenFile": "token"}) as client:
        for token in ("one", "two"):
            tokens.append(token)
            (folder / "token").write_text(f"{token}\n")
            await client.transport.send(ASK)
        tokens.append("three")
        with pytest.raises(ApiError, match="401"):
            await client.transport.send(ASK)


@asynchronous
async def test_an_exec_plugin_runs_again_on_expiry_and_once_for_many_refusals(folder):
    (folder / "plugin.py").write_text(
        "import json, pathlib, sys\n"
        "runs = pathlib.Path(sys.argv[0]).with_name('runs')\n"
        "runs.write_text(token := 'x' + (runs.read_text() if runs.exists() else ''))\n"
        "expiry = {'expirationTimestamp': '2001-01-01T00:00:00Z'} if token == 'x' else {}\n"
        "print(json.dumps({'status': {'token': token, **expiry}}))"
    )
    plugin = {
        "command": sys.executable,
        "args": [str(folder / "plugin.py")],
        "apiVersion": "client.authentication.k8s.io/v1",
    }
    tokens = []
    async with serving(accepting(tokens), folder, {"exec": plugin}) as client:
        for token, requests in (("x", 1), ("xx", 1), ("xx", 5), ("xxx", 5)):
            tokens.append(token)
            await asyncio.gather(*(client.transport.send(ASK) for _ in range(requests)))
            assert (folder / "runs").read_text() == token


@asynchronous
async def test_retry_after_is_honoured_within_the_deadline(folder):
    waits = ["0", "0", None, "3600"]

    async def handler(request):
        wait = waits.pop(0)
        return web.Response(status=429, headers={"Retry-After": wait}) if wait else web.Response(text="done")

    async with serving(handler, folder) as client:
        assert await client.transport.send(ASK) == b"done"
        with pytest.raises(ApiError, match="429"):
            await client.transport.send(ASK)


@asynchronous
async def test_requests_are_bounded_in_number_and_in_time(folder):
    at_once, most, full, release = [], [], asyncio.Event(), asyncio.Event()

    async def handler(request):
        at_once.append(request)
        most.append(len(at_once))
        if len(at_once) == CONCURRENCY:
            full.set()
        await release.wait()
        at_once.pop()
        return web.Response()

    async with serving(handler, folder) as client:
        asking = asyncio.gather(*(client.transport.send(ASK) for _ in range(3 * CONCURRENCY)))
        await full.wait()
        release.set()
        await asking
        assert max(most) == CONCURRENCY
        release.clear()
        with pytest.raises(UnreachableError, match="no answer"):
            await client.probe(0.2)


async def pump(source, sink):
    while data := await source.read(65536):
        sink.write(data)
    sink.close()


@asynchronous
async def test_a_proxy_is_used(folder):
    tunnels = []

    async def tunnel(reader, writer):
        tunnels.append(host := (await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(host.partition(":")[2]))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    async with serving(accepting(["t"]), folder, {"token": "t"}, **{"proxy-url": address}) as client:
        await client.transport.send(ASK)
    proxy.close()
    assert len(tunnels) == 1


@asynchronous
async def test_a_list_that_fails_half_way_changes_nothing(folder):
    def page(name, more=""):
        return {
            "metadata": {"resourceVersion": "5", "continue": more},
            "items": [{"metadata": {"name": name, "resourceVersion": "5"}}],
        }

    answers = [page("old"), page("new", "next"), 500, page("new", "next"), 410, 410, {"kind": "Status"}]

    async def handler(request):
        answer = answers.pop(0)
        return web.Response(status=answer) if isinstance(answer, int) else web.json_response(answer)

    async with serving(handler, folder) as client:
        mirror = Informer(client, PODS, bytes)
        await mirror.refresh()
        for _ in range(3):
            with pytest.raises(KubeError):
                await mirror.refresh()
            assert (list(mirror.items), mirror.current) == ([("", "old")], False)


@asynchronous
async def test_an_event_that_comes_during_a_list_is_not_lost(folder):
    pod = {"metadata": {"name": "p", "resourceVersion": "5"}}
    listing, delivered = asyncio.Event(), asyncio.Event()

    class Server:
        async def send(self, request):
            if mirror.current:
                listing.set()
                await delivered.wait()
            return json.dumps({"metadata": {"resourceVersion": "5"}, "items": [pod]}).encode()

        async def stream(self, request):
            await listing.wait()
            delivered.set()
            yield json.dumps(
                {"type": "DELETED", "object": {"metadata": {"name": "p", "resourceVersion": "6"}}}
            ).encode()
            taken.set()
            await asyncio.Future()

    mirror, taken = Informer(Client(Server()), PODS, bytes), asyncio.Event()
    await mirror.refresh()
    following = asyncio.create_task(mirror.follow())
    await asyncio.gather(mirror.refresh(), taken.wait())
    following.cancel()
    assert mirror.items == {}


@asynchronous
async def test_a_list_that_is_older_than_the_watch_loses_nothing(folder):
    pods = [{"metadata": {"name": name, "resourceVersion": version}} for name, version in (("p", "6"), ("q", "7"))]
    sent, arrived = [asyncio.Event(), asyncio.Event()], [asyncio.Event(), asyncio.Event()]

    class Server:
        async def send(self, request):
            return json.dumps({"metadata": {"resourceVersion": "5"}, "items": []}).encode()

        async def stream(self, request):
            for pod, may_go, has_come in zip(pods, sent, arrived, strict=True):
                if pod["metadata"]["resourceVersion"] > request.query["resourceVersion"]:
                    await may_go.wait()
                    yield json.dumps({"type": "ADDED", "object": pod}).encode()
                    has_come.set()
            await asyncio.Future()

    mirror = Informer(Client(Server()), PODS, bytes)
    following = asyncio.create_task(mirror.follow())
    sent[0].set()
    await arrived[0].wait()
    await mirror.refresh()
    sent[1].set()
    await arrived[1].wait()
    following.cancel()
    assert (sorted(mirror.items), mirror.current) == ([("", "p"), ("", "q")], True)


@asynchronous
async def test_an_exec_plugin_that_gives_nothing_is_an_error(folder):
    plugin = {
        "command": sys.executable,
        "args": ["-c", """print('{"status": {}}')"""],
        "apiVersion": "client.authentication.k8s.io/v1",
    }
    async with serving(accepting([]), folder, {"exec": plugin}) as client:
        with pytest.raises(UnreachableError, match="gave no credential"):
            await client.transport.send(ASK)


@asynchronous
async def test_a_list_that_expires_between_pages_starts_again(folder):
    def page(version, names, more=""):
        items = [{"metadata": {"name": name, "resourceVersion": version}} for name in names]
        return web.json_response({"metadata": {"resourceVersion": version, "continue": more}, "items": items})

    async def handler(request):
        if "continue" in request.query:
            return web.json_response({"reason": "Expired"}, status=410)
        return page("5", ["deleted", "kept"], "next") if "limit" in request.query else page("9", ["kept", "new"])

    async with serving(handler, folder) as client:
        assert [json.loads(raw)["metadata"]["name"] for raw in await client.list(PODS)] == ["kept", "new"]
        mirror = Informer(client, PODS, lambda raw: json.loads(raw)["metadata"]["resourceVersion"])
        await mirror.refresh()
        assert (mirror.items, mirror.current) == ({("", "kept"): "9", ("", "new"): "9"}, True)


class Intermediate(Authority):
    def __init__(self, root):
        super().__init__()
        self._name = _name("intermediate")
        self.certificate = root._sign(self._name, self._key, x509.BasicConstraints(ca=True, path_length=0))


@asynchronous
async def test_the_authority_may_be_an_intermediate_certificate(folder):
    root = Authority()
    async with serving(accepting(["t"]), folder, {"token": "t"}, Intermediate(root)) as client:
        assert await client.transport.send(ASK) == b""
    async with serving(accepting(["t"]), folder, {"token": "t"}, Intermediate(root)) as client:
        (folder / "ca.crt").write_bytes(Intermediate(root).certificate)
        with pytest.raises(UnreachableError, match="not trusted"):
            await client.transport.send(ASK)


COUNTING_PLUGIN = """
import json, pathlib, sys
runs = pathlib.Path(sys.argv[1])
with runs.open("a") as file:
    file.write("x")
print(json.dumps({"status": {"token": runs.read_text()}}))
sys.exit(int(sys.argv[2]))
"""


def counting_plugin(folder, status=0, **fields):
    args = ["-c", COUNTING_PLUGIN, str(folder / "runs"), str(status)]
    return {"exec": {"command": sys.executable, "args": args, "apiVersion": "client.authentication.k8s.io/v1"} | fields}


@asynccontextmanager
async def three_contexts(tokens, folder, user):
    async with AsyncExitStack() as stack:
        for name in "abc":
            (folder / name).mkdir()
        clients = [await stack.enter_async_context(serving(accepting(tokens), folder / name, user)) for name in "abc"]
        yield lambda: asyncio.gather(*(client.transport.send(ASK) for client in clients), return_exceptions=True)


@asynchronous
async def test_contexts_that_share_an_exec_plugin_run_it_once(folder):
    tokens = []
    async with three_contexts(tokens, folder, counting_plugin(folder)) as ask_all:
        for token in ("x", "x", "xx"):
            tokens.append(token)
            assert (await ask_all(), (folder / "runs").read_text()) == ([b""] * 3, token)


@asynchronous
async def test_a_shared_exec_plugin_fails_once_and_is_tried_again(folder):
    async with three_contexts([], folder, counting_plugin(folder, status=3)) as ask_all:
        for runs in ("x", "xx"):
            assert [str(error).endswith("status 3") for error in await ask_all()] == [True] * 3
            assert (folder / "runs").read_text() == runs


@asynchronous
async def test_an_exec_plugin_that_is_told_the_cluster_runs_for_each(folder):
    async with three_contexts([], folder, counting_plugin(folder, status=3, provideClusterInfo=True)) as ask_all:
        await ask_all()
    assert (folder / "runs").read_text() == "xxx"


@asynccontextmanager
async def socks_proxy():
    """Its port, and the password and host of each call. Every host is on loopback."""
    calls = []

    async def tunnel(reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        await reader.readexactly(1)
        await counted()
        writer.write(b"\5\2")
        await reader.readexactly(1)
        _, password = await counted(), await counted()
        writer.write(b"\1\0")
        is_name = (await reader.readexactly(4))[3] == 3
        calls.append((password, await counted() if is_name else await reader.readexactly(4)))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int.from_bytes(await reader.readexactly(2)))
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)

    proxy = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    try:
        yield proxy.sockets[0].getsockname()[1], calls
    finally:
        proxy.close()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h"])
def test_a_socks_proxy_resolves_the_name_and_the_certificate_is_checked(tmp_path, scheme):
    async def run():
        async with serving(accepting(["t"]), tmp_path, {"token": "t"}), socks_proxy() as (port, calls):
            direct = Kubeconfig.load(tmp_path / "config").access()

            async def ask(server_name, proxy=f"{scheme}://me:p%40ss@127.0.0.1:{port}"):
                address = direct.server.server.replace("127.0.0.1", "api.localhost")
                server = structs.replace(direct.server, server=address, proxy_url=proxy, tls_server_name=server_name)
                async with Client.to(replace(direct, server=server)) as client:
                    return await client.transport.send(ASK)

            assert (await ask("localhost"), calls) == (b"", [(b"p@ss", b"api.localhost")])
            with pytest.raises(UnreachableError, match="not trusted"):
                await ask("")
            with socket.socket() as unheard:
                unheard.bind(("127.0.0.1", 0))
                with pytest.raises(UnreachableError, match="SOCKS proxy"):
                    await ask("", f"{scheme}://127.0.0.1:{unheard.getsockname()[1]}")

    asyncio.run(run())
