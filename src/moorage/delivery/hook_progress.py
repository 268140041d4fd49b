"""The ConfigMap in which a member notes how far one release's hooks have come.

It is on the member so that it lives and dies with the copies, and is written only over the version that was seen.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from moorage.engine.inputs.releases import Release
from moorage.model.core.objects import Json, Manifest, Ref
from moorage.model.workloads.hooks import Phase

# Its label. The value is the release's name.
PROGRESS = "moorage.dev/hooks"


class Progress(NamedTuple):
    """`revision` is of the copies here, and `manifests` of the release before overrides, as all clusters have it.

    `run` counts the changes and the retries. `events` are Helm's names of the hooks that the run is to include.
    """

    revision: str
    manifests: str
    run: int
    phase: Phase
    events: frozenset[str]
    # The hook that has failed, in words.
    failed: str = ""

    @classmethod
    def of(cls, manifest: Manifest | None) -> "Progress | None":
        with suppress(KeyError, ValueError):
            if data := manifest and manifest.body.get("data"):
                events, phase = frozenset(data["events"].split(",")), Phase[data["phase"]]
                return cls(data["revision"], data["manifests"], int(data["run"]), phase, events, data.get("failed", ""))
        return None

    def body(self, release: Release) -> Json:
        ref = progress_ref(release)
        data = {"revision": self.revision, "manifests": self.manifests, "run": str(self.run), "phase": self.phase.name}
        data["events"] = ",".join(sorted(self.events))
        return {
            "apiVersion": "v1",
            "kind": ref.kind,
            "metadata": {"name": ref.name, "namespace": ref.namespace, "labels": {PROGRESS: release.name}},
            "data": data | ({"failed": self.failed} if self.failed else {}),
        }


def progress_ref(release: Release) -> Ref:
    ref = Ref(release.namespace, f"moorage-hooks-{release.name}".rstrip("-"), "ConfigMap", "")
    return ref if re.fullmatch("[a-z0-9-]+", ref.name) else ref._replace(name=f"moorage-hooks-{ref.digest}")


def is_progress(manifest: Manifest) -> bool:
    return manifest.ref.type == ("", "ConfigMap") and PROGRESS in manifest.labels
