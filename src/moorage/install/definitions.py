"""The CustomResourceDefinitions, made from the same classes that read files."""

from msgspec import inspect

from moorage.hub.kinds import OWN_KINDS
from moorage.install.descriptions import describe
from moorage.model.core.decoding import NEVER_EMPTY
from moorage.model.core.objects import GROUP, Json
from moorage.model.core.units import Quantity

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_STATUS = {
    "type": "object",
    "description": "What the controller makes of it.",
    "properties": {
        # Keyed by type, so that another controller can apply a condition of its own and leave the rest alone.
        "conditions": {
            "type": "array",
            "description": "What is true of it, and since when.",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
            "items": {"type": "object", "required": ["type"], "properties": {"type": {"type": "string"}}, **_ANYTHING},
        }
    },
    **_ANYTHING,
}
_SCALE = {
    "specReplicasPath": ".spec.replicas",
    "statusReplicasPath": ".status.replicas",
    "labelSelectorPath": ".status.selector",
}
_SCALARS = {
    inspect.StrType: "string",
    inspect.BoolType: "boolean",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
}


def _condition(kind: str, field: str = "status") -> str:
    return f'.status.conditions[?(@.type=="{kind}")].{field}'


_ACCEPTED = {"Accepted": _condition("Accepted")}
_POLICY = {"Divide": ".spec.divide", **_ACCEPTED}
_BUNDLE = {
    "Objects": ".status.objects",
    **_ACCEPTED,
    "Ready": _condition("Ready"),
    "Part of": ".spec.partOf",
    "Reason": _condition("Ready", "message"),
}
_COLUMNS = {
    "Cluster": {
        "Ready": _condition("Ready"),
        "Scheduling": ".status.scheduling",
        "Nodes": ".status.nodes",
        "Reason": _condition("Ready", "message"),
    },
    "Bundle": _BUNDLE,
    "ClusterBundle": _BUNDLE,
    "Shard": {"Capacity": ".spec.capacity", "Used": ".status.used", "Doubt": ".status.load.doubt", **_ACCEPTED},
    "ShardPool": {"Shards": ".status.shards", "Used": ".status.used", "Trouble": ".status.trouble", **_ACCEPTED},
    "Tenant": {"Replicas": ".spec.replicas", "Placed": ".status.replicas"},
    "PlacementPolicy": _POLICY,
    "ClusterPlacementPolicy": _POLICY,
    "FleetQuota": {"Usage": ".status.usage", "Waiting": ".status.waiting", **_ACCEPTED},
    "Grant": {"Namespaces": ".spec.namespaces", "Allow": ".spec.allow", **_ACCEPTED},
    "Reservation": {
        "Mode": ".spec.mode",
        **{name.capitalize(): f".status.{name}" for name in ("held", "warm", "claimed")},
        "Ready": _condition("Ready", "reason"),
        "At risk": _condition("AtRisk"),
        "Window": ".status.next",
    },
    "RolloutApproval": {"Placement": ".spec.placement", "Stage": ".spec.stage", "User": ".spec.user"},
    "RolloutRequest": {"Placement": ".spec.placement", "Action": ".spec.action", "User": ".spec.user"},
    "Placement": {
        "State": ".status.state",
        "Ready": ".status.ready",
        "Targets": ".status.where",
        "Reason": _condition("Ready", "message"),
    },
}


def definitions() -> list[Json]:
    return [_definition(kind) for kind in OWN_KINDS]


def _definition(kind: str) -> Json:
    resource, spec = OWN_KINDS[kind]
    schema = _schema(inspect.type_info(spec), 0)
    whole: Json = {"type": "object", "description": describe(kind), "properties": {"spec": schema, "status": _STATUS}}
    columns = [
        {"name": name, "type": "string", "jsonPath": path} for name, path in _COLUMNS.get(kind, _ACCEPTED).items()
    ]
    version: Json = {
        "name": resource.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            *columns,
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
        "schema": {"openAPIV3Schema": whole | ({"required": ["spec"]} if "required" in schema else {})},
    }
    if kind == "Tenant":
        version["subresources"] = {"status": {}, "scale": _SCALE}
        # An autoscaler takes a count that is left out for zero, and then does nothing.
        schema["default"], schema["properties"]["replicas"]["default"] = {}, 1
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{resource.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced" if resource.namespaced else "Cluster",
            "names": {"kind": kind, "plural": resource.plural, "singular": kind.lower(), "categories": ["moorage"]},
            "versions": [version],
        },
    }


def _schema(described: inspect.Type, depth: int) -> Json:
    match described:
        case inspect.Metadata():
            return _schema(described.type, depth)
        case inspect.UnionType():
            members = [member for member in described.types if not isinstance(member, inspect.NoneType)]
            return _schema(members[0], depth) if len(members) == 1 else dict(_ANYTHING)
        case inspect.StructType():
            return _object(described, depth)
        case inspect.DictType() if isinstance(described.value_type, inspect.AnyType | inspect.UnionType):
            return {"type": "object", **_ANYTHING}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _schema(described.value_type, depth)}
        case inspect.VarTupleType():
            return {"type": "array", "items": _schema(described.item_type, depth)}
        case inspect.LiteralType():
            return {"type": "string", "enum": list(described.values)}
        case inspect.CustomType() if described.cls is not Quantity:  # A quantity may be a number with a fraction.
            return {"type": "string"}
    if type(described) not in _SCALARS:
        return dict(_ANYTHING)
    bounds = {"minimum": getattr(described, "ge", None), "maximum": getattr(described, "le", None)}
    return {"type": _SCALARS[type(described)]} | {key: int(value) for key, value in bounds.items() if value is not None}


def _object(described: inspect.StructType, depth: int) -> Json:
    if depth and not described.forbid_unknown_fields:  # The inside of a record is Moorage's own business.
        return {"type": "object", **_ANYTHING}
    properties = {}
    for field in described.fields:
        name = field.encode_name
        limit = {"minItems": 1} if name in NEVER_EMPTY else {}
        properties[name] = {"description": describe(name, described.cls)} | _schema(field.type, depth + 1) | limit
    required = [field.encode_name for field in described.fields if field.required]
    schema: Json = {"type": "object", "properties": properties} | ({"required": required} if required else {})
    return schema if described.forbid_unknown_fields else schema | _ANYTHING
