"""Running a policy's plugins."""

from collections.abc import Sequence

import numpy as np

from moorage.engine.arrays import Floats, Mask, Numbers
from moorage.engine.plugins.builtin import EvenSpread, LeastLoaded, MaxLoad, MostLoaded, NoNewNode, Ranker, Trend
from moorage.engine.plugins.candidates import Candidates
from moorage.engine.plugins.registry import Configured
from moorage.model.core.errors import PluginError

_DEFAULT_SCORES = (Configured("NoNewNode", 1, NoNewNode()), Configured("LeastLoaded", 1, LeastLoaded()))
_DEFAULT_REMOVAL = (Configured("MostLoaded", 1, MostLoaded()),)


class Scorer:
    """A policy's score or remove plugins. The defaults apply one after the other; a policy's own are summed."""

    def __init__(self, plugins: Sequence[Configured], *, removing: bool) -> None:
        self.removing = removing
        self.plugins = (
            [p for p in plugins if p.weight] if plugins else _DEFAULT_REMOVAL if removing else _DEFAULT_SCORES
        )
        self.is_sum = bool(plugins) and len(self.plugins) > 1
        trends = {p.plugin.trend if isinstance(p.plugin, Ranker) else Trend.UNKNOWN for p in self.plugins}
        gets_worse, gets_better = (Trend.RISES, Trend.FALLS) if removing else (Trend.FALLS, Trend.RISES)
        # A sum is normalised over the candidates, so one target's score says nothing without the others.
        self.is_default = not plugins and not removing
        self.fades = self.is_default or (not self.is_sum and trends <= {Trend.CONSTANT, gets_worse})
        self.sticks = trends <= {Trend.CONSTANT} or (not self.is_sum and trends == {gets_better})

    def keys(self, targets: Candidates) -> list[Numbers]:
        """Columns to sort by in turn. The lowest is the best."""
        if self.is_default and targets.outlook.per_new_node is None:
            return [targets.shares()]
        if not self.is_sum:
            return [-self._raw(use, targets) for use in self.plugins]
        total = np.sum([use.weight * _normalised(self._raw(use, targets)) for use in self.plugins], axis=0)
        # No weight outvotes the loss of a whole zone or node.
        spreads = [use.plugin for use in self.plugins if self.removing and isinstance(use.plugin, EvenSpread)]
        emptied = [np.sum([spread.would_empty(targets) for spread in spreads], axis=0)] if spreads else []
        return [*emptied, -np.round(total, 9)]  # Sums that are equal on paper must tie.

    def scores(self, targets: Candidates) -> list[tuple[str, Floats]]:
        return [(use.name, _normalised(self._raw(use, targets))) for use in self.plugins]

    def _raw(self, use: Configured, targets: Candidates) -> Numbers:
        if isinstance(use.plugin, Ranker):
            return use.plugin.values(targets, removing=self.removing)
        return _ask(use, "removal_score" if self.removing else "score", targets)


def admitted(use: Configured, targets: Candidates) -> Mask:
    return use.plugin.mask(targets) if isinstance(use.plugin, MaxLoad) else _ask(use, "admits", targets) != 0


def _normalised(raw: Numbers) -> Floats:
    """The worst candidate gets 0 and the best 100."""
    halves = raw / 2  # The span of two finite numbers can overflow; that of their halves cannot.
    low, high = halves.min(), halves.max()
    scaled: Floats = (halves - low) / (high - low) * 100 if high > low else np.full(len(raw), 100.0)
    return scaled


def _ask(use: Configured, method: str, targets: Candidates) -> Floats:
    demand = targets.outlook.demand()
    named = (demand.namespace, demand.name, demand.kind)
    subject = f"the plugin {use.name}, asked about {demand.kind} {demand.namespace}/{demand.name},"
    try:
        answer = np.array(list(getattr(use.plugin, method)(demand, targets)), np.float64)
    except Exception as error:
        raise PluginError(f"{subject} failed: {error!r}. Fix it, or take it out of the policy.", named) from error
    if answer.shape != (len(targets),) or not np.isfinite(answer).all():
        raise PluginError(f"{subject} must give one finite answer for each of {len(targets)} targets.", named)
    return answer
