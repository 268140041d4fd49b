"""The protocols for filter, score and remove plugins."""

from moorage.engine.plugins.protocols import Demand, Filter, Remove, Score, Targets

__all__ = ["Demand", "Filter", "Remove", "Score", "Targets"]
