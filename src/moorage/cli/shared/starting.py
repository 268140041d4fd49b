"""Gathers the inputs for a command that asks about a plan: from files, a folder, live clusters or a hub."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import typer

from moorage.engine.decision import Decision
from moorage.engine.options import Options
from moorage.model.api.inputs import Inputs
from moorage.model.core.errors import listed
from moorage.service.planning import Say, observe, read

if TYPE_CHECKING:
    from moorage.service.hub_plans import HubState


class Start(NamedTuple):
    inputs: Inputs
    options: Options
    hub: "HubState | None" = None

    def as_told(self, decision: Decision) -> Decision:
        if self.hub is None:
            return decision
        from moorage.service.hub_plans import as_on_hub

        return as_on_hub(decision, self.hub.faults)


class Source(NamedTuple):
    """The flags that say where the inputs are."""

    files: Sequence[str]
    namespace: str
    against: Path | None
    is_live: bool
    on_hub: bool
    context: str | None
    kubeconfig: Path | None
    state: Path
    fleet: str | None

    @property
    def is_hub(self) -> bool:
        return self.on_hub or self.context is not None

    def told(self) -> str:
        """For a page that is passed on."""
        files = listed(["standard input" if name == "-" else name for name in self.files], most=6)
        hub = f"the hub {self.context or 'of the current context'}" if self.is_hub else ""
        live = "the live clusters" if self.is_live or self.is_hub else ""
        folder = f"the rendered folder {self.against}" if self.against else ""
        return ", and ".join(filter(None, (hub, files, folder, live)))

    def check(self, not_on_hub: Mapping[str, object] = {}) -> None:
        if not (self.files or self.is_hub):
            raise typer.BadParameter("name the inputs with -f, or use --hub", param_hint="'-f' / '--filename'")
        for name, value in {"--against": self.against, **not_on_hub}.items():
            if value and self.is_hub:
                raise typer.BadParameter("it has no meaning on a hub", param_hint=name)

    def start(self, options: Options, say: Say) -> Start:
        """For a command that asks about a plan, and not about the objects that it would change."""
        self.check({"--prune": options.prune})
        if self.is_hub:
            from moorage.service.hub_plans import Hub, read_hub

            hub = Hub(self.kubeconfig, self.context, self.fleet or "default")
            found = read_hub(hub, self.files, self.namespace, options.now, say)
            return Start(found.inputs, found.under(options), found)
        inputs, _ = read(self.files, self.namespace, self.against, say)
        if self.is_live and self.against:
            inputs = observe(inputs, self.kubeconfig, options, say)
        elif self.is_live:
            from moorage.service import live

            inputs = live.starting_point(inputs, self.kubeconfig, self.state, self.fleet, options.now, say)
        return Start(inputs, options)
