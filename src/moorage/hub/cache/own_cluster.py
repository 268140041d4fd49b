"""The hub as its own fleet, for when no Cluster is declared."""

from moorage.hub.cache.entries import origin_of
from moorage.model.core.objects import API_VERSION, GROUP, Manifest, Origin, Ref

LOCAL = "local"
_REF = Ref("", LOCAL, "Cluster", GROUP)
_BODY = {
    "apiVersion": API_VERSION,
    "kind": _REF.kind,
    "metadata": {"name": LOCAL},
    "spec": {"connection": {"local": True}},
}
OWN_CLUSTER = Manifest(_REF, _BODY, Origin(origin_of(_REF)))
