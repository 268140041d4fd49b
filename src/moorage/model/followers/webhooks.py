"""Objects that make the API server call a Service: webhook configurations, APIServices and converting CRDs."""

from moorage.model.core import catalog
from moorage.model.core.objects import Manifest, Ref, dig_maps

_ADMISSION = "admissionregistration.k8s.io"
# For each kind: where it says how to reach its server, with `service` and `caBundle` as keys.
CLIENT_CONFIGS = {
    (_ADMISSION, "ValidatingWebhookConfiguration"): "/webhooks/*/clientConfig",
    (_ADMISSION, "MutatingWebhookConfiguration"): "/webhooks/*/clientConfig",
    ("apiregistration.k8s.io", "APIService"): "/spec",
    catalog.CRD: "/spec/conversion/webhook/clientConfig",
}


def services_called(manifest: Manifest) -> set[Ref]:
    if (pointer := CLIENT_CONFIGS.get(manifest.ref.type)) is None:
        return set()
    services = dig_maps(manifest.body, f"{pointer}/service")
    return {Ref(str(found.get("namespace")), str(found.get("name")), "Service", "") for found in services}
