"""Why a pod is not ready, in its own words."""

from typing import NamedTuple

# After so many restarts a crash is taken to be no accident.
MANY_RESTARTS = 3
_NEVER_PASS = ("InvalidImageName", "ErrImageNeverPull")
_SELDOM_PASS = ("ImagePullBackOff", "ErrImagePull", "CreateContainerConfigError", "CreateContainerError")
# A registry or a controller that writes a Secret gets this long to catch up.
GRACE_SECONDS = 60


class PodFailure(NamedTuple):
    """`reason` is Kubernetes' word, such as ImagePullBackOff or Unschedulable."""

    pod: str
    reason: str
    detail: str
    created: float
    restarts: int = 0

    def __str__(self) -> str:
        return f"pod {self.pod}: {self.reason}" + (f" ({self.detail})" if self.detail else "")

    def is_lasting(self, seconds: int) -> bool:
        """For a pod that has been waited for so long. One without a node is not, since an autoscaler may add one."""
        if self.reason in _SELDOM_PASS:
            return seconds >= GRACE_SECONDS
        return self.reason in _NEVER_PASS or self.restarts >= MANY_RESTARTS
