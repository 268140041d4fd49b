"""Room in one cluster for pods that constrain each other: required anti-affinity and hard topology spread."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from moorage.engine.arrays import UNLIMITED, Ints, Mask, in_turn, level_out, sums
from moorage.engine.room.fits import Fit
from moorage.engine.room.ledger import Ledger
from moorage.engine.room.stock import Pods, Spots
from moorage.model.selectors import UNREACHABLE, barring
from moorage.model.shapes import HOSTNAME, Even, NodeNeeds, Shape


def repels_by_host_only(shape: Shape) -> bool:
    return bool(shape.apart) and not shape.even and all(r.key == HOSTNAME and r.from_itself for r in shape.apart)


class _Rule(NamedTuple):
    """`domain` is each node's, `pods` each domain's. `counted` nodes make their domain count for the skew."""

    domain: Ints
    pods: Ints
    counted: Mask
    even: Even | None


class Site:
    def __init__(self, ledger: Ledger, pods: Pods, fit: Fit, target: int, siblings: Mapping[str, Spots]) -> None:
        nodes, shape = ledger.nodes, pods.shape
        here = nodes.of(target)
        self.cap: Ints = fit.per_node[here].astype(np.int64)
        self.is_open: Mask = ledger.occupants[here] > 0
        self.merit = np.maximum(fit.merit(target), -1)
        self.rules: list[_Rule] = []

        def tally(key: str, peers: tuple[str, ...], among: Mask | None = None) -> tuple[Ints, Ints, Mask]:
            labels = nodes.domains(key)[here]
            domain = np.arange(len(labels)) if key == HOSTNAME else labels + 1
            count = np.zeros(int(domain.max()) + 1, np.int64)
            for peer in peers:
                for node, present in siblings.get(peer, {}).items():
                    if here.start <= node < here.stop and (among is None or among[node - here.start]):
                        count[domain[node - here.start]] += present
            return domain, count, labels >= 0

        for apart in shape.apart:
            domain, count, labelled = tally(apart.key, apart.peers)
            self.cap[labelled & (count[domain] > 0)] = 0
            if apart.from_itself and apart.key == HOSTNAME:
                np.minimum(self.cap, 1, out=self.cap)
            elif apart.from_itself and labelled.any():
                self.rules.append(_Rule(domain, count, labelled, None))
        for even in shape.even:
            counted = nodes.selected(shape.needs if even.honors_affinity else NodeNeeds(keys=shape.needs.keys))[here]
            if even.honors_taints:
                counted = counted & nodes.tolerated(shape.needs)[here]
                # Admission lets every pod tolerate the NoExecute taint for a while.
                if ledger.lost is not None and barring(UNREACHABLE[:1], shape.needs.tolerations):
                    counted &= ~ledger.lost[here]
            domain, count, _ = tally(even.key, even.peers, counted)
            self.rules.append(_Rule(domain, count, counted, even))

    def room(self, enough: int) -> tuple[int, int]:
        """All the room, and the room on open nodes."""
        found = []
        for cap in (self.cap, self.cap * self.is_open):
            most = min([int(cap.sum())] + [int(self._allowance(r, cap, r.pods)[0].sum()) for r in self.rules if r.even])
            if not self._is_simple:
                reached = int(self._one_by_one(cap, min(most, enough)).sum())
                most = most if reached >= enough else reached
            found.append(most)
        return found[0], min(found)

    @property
    def _is_simple(self) -> bool:
        return not self.rules or (len(self.rules) == 1 and self.rules[0].even is not None)

    def pack(self, wanted: int) -> Ints:
        if not self._is_simple:
            return self._one_by_one(self.cap, wanted)
        if not self.rules:
            return self._dealt(np.arange(len(self.cap)), self.cap, wanted)
        rule = self.rules[0]
        shares = np.zeros_like(self.cap)
        for cap in (self.cap * self.is_open, self.cap):
            count = rule.pods + sums(rule.domain, shares, len(rule.pods))
            allowance, present = self._allowance(rule, cap - shares, count)
            rest = wanted - int(shares.sum())
            merit = np.full(len(count), -1, np.float32)
            np.maximum.at(merit, rule.domain, self.merit)
            per_domain = level_out(count, allowance * present, rest, merit)
            per_domain += in_turn(allowance * ~present, rest - int(per_domain.sum()))
            if rule.even and rule.even.key == HOSTNAME:
                shares += per_domain
                continue
            for domain in per_domain.nonzero()[0].tolist():
                members = (rule.domain == domain).nonzero()[0]
                shares[members] += self._dealt(members, (cap - shares)[members], int(per_domain[domain]))
        return shares

    def _dealt(self, members: Ints, cap: Ints, wanted: int) -> Ints:
        warm = cap * self.is_open[members]
        shares = level_out(np.zeros_like(warm), warm, wanted, self.merit[members])
        return shares + in_turn(cap - warm, wanted - int(shares.sum()))

    def _allowance(self, rule: _Rule, cap: Ints, count: Ints) -> tuple[Ints, Mask]:
        """How many more each domain takes, and which domains have a node now. The others appear one at a time."""
        assert rule.even
        room = sums(rule.domain, cap, len(count))
        present = sums(rule.domain, rule.counted & self.is_open, len(count)) > 0
        later = (~present & (room > 0)).nonzero()[0]
        lacking = max(0, rule.even.min_domains - int(present.sum()))
        present[later[:lacking]] = True
        enough_domains, later = lacking <= len(later), later[lacking:]
        lowest = int((count + room)[present].min(initial=UNLIMITED)) if enough_domains else 0
        allowance = np.clip(lowest + rule.even.max_skew - count, 0, room)
        lowest_so_far = np.minimum.accumulate(np.concatenate([[lowest], room[later]]))[:-1]
        allowance[later] = np.minimum(room[later], lowest_so_far + rule.even.max_skew)
        return allowance, present

    def _one_by_one(self, cap: Ints, wanted: int) -> Ints:
        shares, is_open = np.zeros_like(cap), self.is_open.copy()
        counts = [rule.pods.copy() for rule in self.rules]
        for _ in range(wanted):
            able = shares < cap
            for rule, count in zip(self.rules, counts, strict=True):
                if rule.even is None:
                    able &= ~rule.counted | (count[rule.domain] == 0)
                    continue
                present = np.unique(rule.domain[rule.counted & is_open])
                lowest = count[present].min() if len(present) >= max(1, rule.even.min_domains) else 0
                able &= count[rule.domain] + 1 - lowest <= rule.even.max_skew
            if not able.any():
                break
            node = int(np.where(able, self.merit - 4.0 * shares - UNLIMITED * ~is_open, -np.inf).argmax())
            shares[node] += 1
            is_open[node] = True
            for rule, count in zip(self.rules, counts, strict=True):
                count[rule.domain[node]] += 1
        return shares
