"""Bundle and ClusterBundle: manifests that a hub holds as inert data. A large one has further parts."""

from typing import Any

from moorage.model.core.decoding import Strict
from moorage.model.core.objects import GROUP, HOME, Manifest, Ref
from moorage.model.core.units import Count

BUNDLE, CLUSTER_BUNDLE = (GROUP, "Bundle"), (GROUP, "ClusterBundle")
BUNDLES = (BUNDLE, CLUSTER_BUNDLE)
# The type of the Secrets that hold a bundle's Secrets.
SECRET_TYPE = "moorage.dev/bundle"
MOST_OBJECTS = 5_000


class BundleSpec(Strict, frozen=True):
    """Every part has the same `digest`, which covers no Secret's values."""

    manifests: tuple[dict[str, Any], ...] = ()
    digest: str = ""
    parts: Count = 0
    secret_parts: Count = 0
    part_of: str = ""


def part_ref(bundle: Ref, number: int) -> Ref:
    return bundle._replace(name=f"{bundle.name}.part-{number}")


def secret_ref(bundle: Ref, number: int) -> Ref:
    return Ref(bundle.namespace or HOME, f"{bundle.name}.secrets-{number}", "Secret", "")


def is_secret_part(manifest: Manifest) -> bool:
    return manifest.ref.type == ("", "Secret") and manifest.body.get("type") == SECRET_TYPE
