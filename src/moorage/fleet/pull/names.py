"""The names of what a pulling member and its hub share."""

import hashlib
import re

from moorage.model.core.objects import GROUP

# Each pulling member has a namespace on the hub whose name starts so.
PREFIX = "moorage-member-"
# In there: its ServiceAccount and Lease, the first Secret of its desired state and the first ConfigMap of its report.
AGENT, DESIRED, REPORT = "agent", "desired", "report"
# The agent may write this many more ConfigMaps, by name, so that it cannot fill the hub.
REPORT_PARTS = 32
# On all of these, with the namespace's name.
MEMBER = f"{GROUP}/member"


def namespace_of(cluster: str) -> str:
    """A Cluster's name may be longer than a namespace's, and hold dots."""
    if re.fullmatch("[a-z0-9-]{0,40}[a-z0-9]", cluster):
        return PREFIX + cluster
    stem, digest = re.sub("[^a-z0-9]", "-", cluster)[:31].ljust(31, "-"), hashlib.sha256(cluster.encode()).hexdigest()
    return f"{PREFIX}{stem}-{digest[:16]}"


def part_name(name: str, number: int) -> str:
    return f"{name}-{number}"
