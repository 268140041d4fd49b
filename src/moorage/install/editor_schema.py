"""A JSON Schema of the kinds for editors, made from the same classes that read files.

The CRDs' schemas would not do: they cannot forbid unknown fields or describe a union, and files may hold nulls and
quoted numbers. This one leaves rules between fields to `plan`, and says nothing of other objects.
"""

import json

from msgspec import inspect

from moorage.hub.kinds import OWN_KINDS
from moorage.install.descriptions import describe
from moorage.model.api.inputs import KINDS
from moorage.model.core.decoding import NEVER_EMPTY
from moorage.model.core.objects import API_VERSION, SET_BY_CLUSTERS, Json
from moorage.model.core.units import Duration, Quantity

_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)"
_EXPONENT = "[eE][+-]?[0-9]+"
# Editors read YAML 1.2, in which the words that kubectl takes for booleans are text.
_TRUTH = "[Tt]rue|TRUE|[Ff]alse|FALSE|[YyNn]|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF"


def schema_text() -> str:
    by_kind = [{"if": _having("kind", f"^{kind}$"), "then": _kind(kind)} for kind in KINDS]
    own = {
        "properties": {"apiVersion": {"enum": [API_VERSION]}, "kind": {"enum": list(KINDS)}},
        "required": ["kind", "metadata"],
        "allOf": by_kind,
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Moorage",
        "properties": {"apiVersion": {"examples": [API_VERSION]}},
        "if": _having("apiVersion", r"^moorage(\.dev)?(/|$)"),
        "then": own,
    }
    return json.dumps(schema, indent=1) + "\n"


def _having(name: str, pattern: str) -> Json:
    """Not `const`: the language server matches that by prefix, and would offer a ShardPool's fields in a Shard."""
    return {"type": "object", "properties": {name: {"type": "string", "pattern": pattern}}, "required": [name]}


def _kind(kind: str) -> Json:
    spec = _schema(inspect.type_info(OWN_KINDS[kind].spec)) if kind in OWN_KINDS else {"type": "object"}
    is_closed = kind != "Placement"
    metadata = {
        "name": {"description": describe("name"), "type": "string"},
        "namespace": {"description": describe("namespace"), "type": ["string", "null"]},
        "labels": _or_null(_schema(inspect.type_info(dict[str, str]))),
        "annotations": {"type": ["object", "null"]},
        **{name: {"doNotSuggest": True} for name in SET_BY_CLUSTERS},
    }
    properties = {
        "apiVersion": {},
        "kind": {"description": describe(kind)},
        "metadata": {
            "type": "object",
            "properties": metadata,
            "required": ["name"],
            "additionalProperties": not is_closed,
        },
        "spec": {"description": describe(kind)} | (spec if "required" in spec else _or_null(spec)),
        "status": {"type": ["object", "null"]},
    }
    required = {"required": ["spec"]} if "required" in spec else {}
    return {"properties": properties, "additionalProperties": not is_closed} | required


def _schema(described: inspect.Type) -> Json:
    match described:
        case inspect.Metadata():
            return _schema(described.type)
        case inspect.UnionType():
            members = [_schema(member) for member in described.types if not isinstance(member, inspect.NoneType)]
            return members[0] if len(members) == 1 else {"anyOf": members}
        case inspect.StructType():
            return _object(described)
        case inspect.DictType():
            values = _schema(described.value_type)
            is_text = values.get("type") == "string"
            return {"type": "object", "additionalProperties": _or_null(values) if is_text else values}
        case inspect.VarTupleType():
            return {"type": "array", "items": _schema(described.item_type)}
        case inspect.LiteralType():
            return {"enum": list(described.values)}
        case inspect.CustomType() if described.cls is Quantity:
            pattern = f"{_NUMBER}({_EXPONENT}|[KMGTPE]i|[numkMGTPE])?"
            return _written("number", pattern, "a quantity, such as 500m, 2 or 512Mi") | {"minimum": 0}
        case inspect.CustomType() if described.cls is Duration:
            pattern = r"0|([0-9]+(\.[0-9]+)?(ms|[smhdw]) ?)+"
            return _written("integer", pattern, "a duration, such as 90s, 1h30m or 2d") | {"maximum": 0}
        case inspect.CustomType() | inspect.StrType():
            return {"type": "string"}
        case inspect.BoolType():
            return _written("boolean", _TRUTH, "true or false")
        case inspect.IntType():
            return _written("integer", "-?[0-9]+", "a whole number") | _bounds(described)
        case inspect.FloatType():
            return _written("number", f"{_NUMBER}({_EXPONENT})?", "a number") | _bounds(described)
    return {}


def _written(form: str, pattern: str, wanted: str) -> Json:
    """A value that may also be given as text."""
    return {"type": [form, "string"], "pattern": f"^ *({pattern}) *$", "patternErrorMessage": f"Write {wanted}."}


def _bounds(described: inspect.IntType | inspect.FloatType) -> Json:
    return {key: bound for key, bound in (("minimum", described.ge), ("maximum", described.le)) if bound is not None}


def _object(described: inspect.StructType) -> Json:
    if not described.forbid_unknown_fields:  # The inside of a record is Moorage's own business.
        return {"type": "object"}
    properties = {}
    for field in described.fields:
        name, schema = field.encode_name, _schema(field.type)
        if name in NEVER_EMPTY:
            schema |= {"minItems": 1}
        elif not field.required:
            schema = _or_null(schema)
        properties[name] = {"description": describe(name, described.cls)} | schema
    required = [field.encode_name for field in described.fields if field.required]
    closed: Json = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": required} if required else {})


def _or_null(schema: Json) -> Json:
    for key, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
        if key in schema:
            given = schema[key]
            return schema | {key: [*(given if isinstance(given, list) else [given]), null]}
    return schema
