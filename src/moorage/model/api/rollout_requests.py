"""RolloutRequest and RolloutApproval: what `moorage rollout` asks of a hub's controller, which deletes each once done.

They are two kinds so that RBAC can give the right to approve apart from the others.
"""

from typing import Literal

from moorage.model.core.decoding import Strict
from moorage.model.core.units import Positive

Action = Literal["Pause", "Resume", "Retry", "Undo"]


class ApprovalSpec(Strict, frozen=True):
    placement: str
    rollout_id: str
    stage: str
    user: str


class RequestSpec(Strict, frozen=True):
    placement: str
    action: Action
    user: str
    rollout_id: str = ""
    to_revision: Positive | None = None
