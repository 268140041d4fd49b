"""Bringing a sandbox up and down, and breaking one of its clusters on purpose."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
import psutil

from moorage.kube.client import Client
from moorage.kube.config import Kubeconfig
from moorage.kube.discovery import NODES, PODS, Resource
from moorage.kube.errors import KubeError
from moorage.kube.tasks import together
from moorage.model.api.targets import Target
from moorage.model.core.errors import InputError, MoorageError, Problem, suggest
from moorage.model.core.objects import dig
from moorage.sandbox import binaries, layout
from moorage.sandbox.commands import command_lines
from moorage.sandbox.layout import Description, Plane, Settings, home_of
from moorage.sandbox.machines import create_fixtures
from moorage.sandbox.processes import Daemon, kill

_START_SECONDS = 180
_STORES = ("etcd", "kube-apiserver")
_OWN_FILES = (".clusters", ".keys", "kubeconfig", layout.DESCRIPTION)
_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")


class SandboxError(MoorageError):
    pass


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.description = layout.read_description(folder)
        self.kubeconfig = self.folder / "kubeconfig"

    @classmethod
    def up(
        cls,
        folder: Path,
        targets: Sequence[Target],
        settings: Settings,
        *,
        version: str | None = None,
        started: Callable[[Plane], None] = lambda plane: None,
    ) -> Self:
        """If any part fails to start, none is left running."""
        planes = layout.planes_for(targets)
        if (folder / layout.DESCRIPTION).exists():
            earlier = cls(folder)
            if any(earlier.state(plane) != "stopped" for plane in earlier.description.planes):
                remedy = f"Run `moorage sandbox down --dir {folder}` first."
                raise InputError([Problem(str(folder), 0, "", "a sandbox is running here", remedy)])
            earlier.down()
        if taken := [name for name in _OWN_FILES if (folder / name).exists()]:
            raise InputError(
                [Problem(str(folder / taken[0]), 0, "", "the sandbox needs this name", "Use a new folder.")]
            )
        description = Description(planes, binaries.programs(version=version), settings)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            layout.write_folder(folder, description)
        except OSError as error:
            cause = f"cannot write it: {(error.strerror or '').lower()}"
            raise InputError([Problem(str(folder), 0, "", cause, "Check the path and its permissions.")]) from None
        sandbox = cls(folder)

        async def start(plane: Plane) -> None:
            await sandbox._start(plane, is_new=True)
            started(plane)

        try:
            asyncio.run(together(map(start, planes)))
        except BaseException:
            sandbox._kill_all()
            raise
        return sandbox

    def down(self) -> None:
        """Removes what `up` wrote, and the folder if that was all."""
        self._kill_all()
        for path in (self.folder / name for name in _OWN_FILES):
            if path.is_dir():
                shutil.rmtree(path)
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def plane(self, name: str) -> Plane:
        planes = {plane.name: plane for plane in self.description.planes}
        if name not in planes:
            raise InputError([Problem(str(self.folder), 0, "", f'there is no cluster "{name}"', suggest(name, planes))])
        return planes[name]

    def processes(self, plane: Plane) -> list[psutil.Process]:
        return [process for daemon in self._daemons(plane) if (process := daemon.find())]

    def state(self, plane: Plane) -> str:
        running = self.processes(plane)
        if any(process.status() == psutil.STATUS_STOPPED for process in running):
            return "frozen"
        return "running" if len(running) == len(self._daemons(plane)) else "partly stopped" if running else "stopped"

    def stop(self, plane: Plane) -> None:
        kill(self._daemons(plane))

    def freeze(self, plane: Plane) -> None:
        for process in self.processes(plane):
            process.suspend()

    def start(self, plane: Plane) -> None:
        """Thaws what is frozen, and starts what has stopped."""
        for process in self.processes(plane):
            process.resume()
        asyncio.run(self._start(plane, is_new=False))

    def _kill_all(self) -> None:
        kill(daemon for plane in self.description.planes for daemon in self._daemons(plane))

    def _daemons(self, plane: Plane) -> list[Daemon]:
        home = home_of(self.folder, plane)
        return [Daemon(home, name) for name in command_lines(self.folder, self.description, plane)]

    async def _start(self, plane: Plane, *, is_new: bool) -> None:
        lines, daemons = command_lines(self.folder, self.description, plane), self._daemons(plane)
        deadline = asyncio.get_running_loop().time() + _START_SECONDS

        async def run(group: Sequence[Daemon], is_up: Callable[[], Awaitable[bool]]) -> None:
            for daemon in group:
                if not daemon.find():
                    daemon.start(lines[daemon.name])
            while True:
                with suppress(KubeError):
                    if await is_up():
                        return
                if dead := [daemon for daemon in group if not daemon.find()]:
                    raise SandboxError(
                        f"{dead[0].name} of {plane.name} ended: {dead[0].last_words()} See {dead[0].log}."
                    )
                if asyncio.get_running_loop().time() > deadline:
                    raise SandboxError(
                        f"{plane.name} is not up after {_START_SECONDS}s. See the logs in {group[0].home}."
                    )
                await asyncio.sleep(0.2)

        async with Client.to(Kubeconfig.load(self.kubeconfig).access(plane.context), manager="sandbox") as client:

            async def answers() -> bool:
                await client.probe()
                return True

            await run([daemon for daemon in daemons if daemon.name in _STORES], answers)
            if is_new and plane.has_nodes:
                await create_fixtures(client, plane)
            others = [daemon for daemon in daemons if daemon.name not in _STORES]
            await run(others, (lambda: _takes_pods(client, plane)) if is_new else answers)


async def _takes_pods(client: Client, plane: Plane) -> bool:
    if not await client.get(_ACCOUNTS, "default", "default"):
        return False
    nodes = map(msgspec.json.decode, await client.list(NODES))
    if any(
        taint["key"] == "node.kubernetes.io/not-ready" for node in nodes for taint in dig(node, "/spec/taints") or ()
    ):
        return False
    daemons = await client.list(PODS, "kube-system", fields="status.phase=Running", metadata_only=True)
    return len(daemons) >= sum(group.nodes for group in plane.groups if group.overhead)
