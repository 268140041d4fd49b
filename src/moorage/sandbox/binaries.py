"""Finding the programs of a control plane, and fetching them where there are none."""

import asyncio
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from moorage.model.core.errors import MoorageError

CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_VERSION = "1.34"
_PACKAGES = {"etcd": "etcd", "helm": "kubernetes-helm", "kubectl": "kubernetes-client={version}"}


class NoBinariesError(MoorageError):
    pass


def programs(names: Sequence[str] = CONTROL_PLANE, *, version: str | None = None) -> dict[str, str]:
    """Those in KUBEBUILDER_ASSETS or on the PATH come first, unless a Kubernetes `version` is asked for."""
    search = os.pathsep.join(filter(None, map(os.environ.get, ("KUBEBUILDER_ASSETS", "PATH"))))
    found = {name: path for name in names if version is None and (path := shutil.which(name, path=search))}
    parts = [name for name in names if name.startswith("kube-")]
    if not all(name in found for name in parts):  # The parts of one control plane must be of one version.
        found = {name: path for name, path in found.items() if name not in parts}
    for name in names:
        if name not in found:
            package = _PACKAGES.get(name, "kubernetes-server={version}").format(version=version or _VERSION)
            found[name] = str(_fetched(package) / "bin" / name)
    return {name: str(Path(path).absolute()) for name, path in found.items()}


def _fetched(package: str) -> Path:
    prefix = user_cache_path("moorage", ensure_exists=True) / package.replace("=", "-")
    complete = prefix / ".complete"
    with FileLock(f"{prefix}.lock"):
        if not complete.exists():
            print(f"Fetching {package} from conda-forge into {prefix}", file=sys.stderr)
            try:
                asyncio.run(_install(package, prefix))
            except Exception as error:  # rattler's errors share no root.
                remedy = f"Put {', '.join(CONTROL_PLANE)} on the PATH or in KUBEBUILDER_ASSETS."
                raise NoBinariesError(f"cannot fetch {package}: {' '.join(str(error).split())}. {remedy}") from None
            complete.touch()
    return prefix


async def _install(package: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=sys.stderr.isatty())
