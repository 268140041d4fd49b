"""Running a kubeconfig's exec plugin, once for all the contexts that share it."""

import asyncio
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import msgspec

from moorage.kube.config import Plugin
from moorage.kube.errors import ConfigError, UnreachableError

_EARLY_SECONDS = 10
_PLUGIN_SECONDS = 120


class Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None

    @property
    def expires(self) -> float:
        return self.expiration_timestamp.timestamp() - _EARLY_SECONDS if self.expiration_timestamp else float("inf")


class _ExecCredential(msgspec.Struct):
    status: Issued


# The latest run of each plugin, for each cluster that it is told of. A run may open a browser or ask for a code.
_runs: dict[bytes, asyncio.Task[Issued]] = {}


async def issue(plugin: Plugin, cluster: Mapping[str, object], file: str, *, refused: Issued | None) -> Issued:
    """Callers that come during a run share its outcome, also if that is a failure."""
    key = msgspec.json.encode([plugin, cluster])
    if key not in _runs or _is_spent(_runs[key], refused):
        _runs[key] = asyncio.create_task(_run(plugin, cluster, file))
    return await asyncio.shield(_runs[key])


def _is_spent(run: asyncio.Task[Issued], refused: Issued | None) -> bool:
    if not run.done():
        return run.get_loop() is not asyncio.get_running_loop()
    return bool(run.cancelled() or run.exception() or run.result() is refused or time.time() >= run.result().expires)


async def _run(plugin: Plugin, cluster: Mapping[str, object], file: str) -> Issued:
    interactive = plugin.interactive_mode != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec = {"interactive": interactive, **({"cluster": cluster} if cluster else {})}
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {entry.get("name", ""): entry.get("value", "") for entry in plugin.env}
    try:
        # Its standard error is the user's to see: that is where it asks them to log in.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=env | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError:
        remedy = " ".join(plugin.install_hint.split()) or "Install it."
        raise ConfigError(file, f"cannot run the credential plugin {plugin.command}", remedy) from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _PLUGIN_SECONDS)
        if process.returncode:
            raise UnreachableError(f"the credential plugin {plugin.command} ended with status {process.returncode}")
        issued = msgspec.json.decode(output, type=_ExecCredential).status
        if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
            raise UnreachableError(f"the credential plugin {plugin.command} gave no credential")
        return issued
    except (TimeoutError, msgspec.DecodeError):
        raise UnreachableError(f"the credential plugin {plugin.command} gave no credential") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
