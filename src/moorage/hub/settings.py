"""How one controller runs. The clock, the network and the thread are arguments, so that a simulation can be them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moorage.fleet.observe.prometheus import Ask, ask_prometheus
from moorage.hub.kinds import DEFAULT_FLEET
from moorage.kube.config import Access, Kubeconfig
from moorage.kube.http import HttpTransport
from moorage.kube.transport import Transport


@dataclass(frozen=True, kw_only=True)
class Settings:
    identity: str
    # Called for each plan, so that a rotated file is heeded.
    kubeconfig: Callable[[], Kubeconfig]
    fleet: str = DEFAULT_FLEET
    lease_seconds: int = 15
    probe_seconds: float = 5
    # How long a plan waits for a member's first answer, and how long one that is back takes no new work.
    contact_seconds: float = 20
    recovery_seconds: float = 60
    resync_seconds: float = 30
    calendar_seconds: float = 60
    calendar_hosts: frozenset[str] = frozenset()
    # Where the checks of rollouts may ask, and how.
    check_hosts: frozenset[str] = frozenset()
    ask: Ask = ask_prometheus
    # The only files that Shards may name.
    shard_credentials_dir: Path | None = None
    # How the hub is reached, for when it is a member too.
    hub: Access | None = None
    # Whether the kubeconfig is a person's, whose contexts then come before the credentials that Clusters name.
    is_personal: bool = False
    now: Callable[[], float] = time.time
    dial: Callable[[Access], Transport] = HttpTransport
    offload: Callable[[Callable[[], Any]], Awaitable[Any]] = asyncio.to_thread
