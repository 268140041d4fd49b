from dataclasses import dataclass

from moorage.plugins import Demand, Targets


@dataclass
class LowCarbon:
    """Prefers clusters on clean power, and refuses those above a limit."""

    label: str = "example.com/carbon"
    limit: int = 1000

    def grams(self, targets: Targets) -> list[int]:
        return [int(labels.get(self.label, self.limit)) for labels in targets.labels]

    def admits(self, demand: Demand, targets: Targets) -> list[bool]:
        return [grams <= self.limit for grams in self.grams(targets)]

    def score(self, demand: Demand, targets: Targets) -> list[float]:
        return [-grams for grams in self.grams(targets)]

    def removal_score(self, demand: Demand, targets: Targets) -> list[float]:
        return [float(grams) for grams in self.grams(targets)]
