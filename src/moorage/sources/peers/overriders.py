"""Karmada's and KubeAdmiral's OverridePolicy and ClusterOverridePolicy."""

from collections.abc import Callable, Iterator
from typing import Any

from moorage.model.api.overrides import Rule
from moorage.model.core.decoding import decode
from moorage.model.core.errors import FieldError, InvalidFieldsError, faults_of
from moorage.model.core.images import DIGEST, TAG
from moorage.model.core.objects import Json
from moorage.sources.peers.fields import Fields, pruned
from moorage.sources.peers.selectors import WITHOUT_PODS, karmada_clusters, karmada_objects, kubeadmiral_clusters

_TEMPLATED = ("Deployment", "ReplicaSet", "DaemonSet", "StatefulSet", "Job")
# Without a predicate, Karmada edits these images and no others: not those of init containers or CronJobs.
_IMAGE_PATHS = dict.fromkeys(_TEMPLATED, "/spec/template/spec/containers/*/image") | {"Pod": "/spec/containers/*/image"}
_API_VERSIONS = {"Job": "batch/v1", "Pod": "v1"}
_LIST_EDITS = {"add": "append", "append": "append", "remove": "remove", "delete": "remove", "overwrite": "set"}
_KARMADA_OPERATORS = ("add", "remove", "replace")
_KUBEADMIRAL_OPERATORS = ("addIfAbsent", "delete", "overwrite")
# Each operator on a key, as a patch's op and the condition on which it applies.
_KEY_EDITS = {
    "add": ("add", None),
    "addIfAbsent": ("add", "Absent"),
    **dict.fromkeys(("replace", "overwrite"), ("replace", "Present")),
    **dict.fromkeys(("remove", "delete"), ("remove", "Present")),
}


def from_karmada(spec: Fields) -> Json:
    select = karmada_objects(spec) or [{}]
    kinds = [entry.get("kind") for entry in select]
    image_paths = list(dict.fromkeys(path for kind, path in _IMAGE_PATHS.items() if {kind, None} & {*kinds}))

    def rule_of(rule: Fields) -> Json:
        targets, edits = karmada_clusters(rule.part("targetCluster")), rule.part("overriders")
        rule.refuse_lookalikes("targetCluster", "clusterNames", "labelSelector", "fieldSelector", "exclude")
        edits.lose_those_set({"fieldOverrider": "Moorage does not edit JSON or YAML that is held in a string"})
        return {
            "targets": targets,
            "images": [edit for entry in edits.parts("imageOverrider") for edit in _karmada_image(entry, image_paths)],
            **{key: _list_edits(edits.parts(f"{key}Overrider"), ("add", "remove")) for key in ("command", "args")},
            "patch": [
                *_key_edits(edits.parts("labelsOverrider"), "labels", _KARMADA_OPERATORS),
                *_key_edits(edits.parts("annotationsOverrider"), "annotations", _KARMADA_OPERATORS),
                *(_patch_step(entry) for entry in edits.parts("plaintext")),
            ],
        }

    sources = spec.parts("overrideRules")
    if spec.has("targetCluster") | spec.has("overriders"):  # The older form, in which the spec is the one rule.
        if sources:
            raise spec.fault("overrideRules", "Karmada does not allow it beside targetCluster or overriders")
        sources = [spec]
    spec.refuse_lookalikes("resourceSelectors")
    rules = _rules(spec, sources, rule_of)
    return {"select": _within_karmadas_kinds(spec, select, rules), "rules": rules}


def _within_karmadas_kinds(spec: Fields, select: list[Json], rules: list[Json]) -> list[Json]:
    """Karmada finds containers in six kinds. Moorage also finds those of CronJobs and custom resources."""
    usual = [image["path"] in _IMAGE_PATHS.values() for rule in rules for image in rule.get("images", ())]
    others = {entry.get("kind") for entry in select} - {*_IMAGE_PATHS, *WITHOUT_PODS}
    if not (others and (any(usual) or any({"command", "args"} & rule.keys() for rule in rules))):
        return select
    known = [entry for entry in select if entry.get("kind") in _IMAGE_PATHS]
    if None in others:
        known = [{"apiVersion": _API_VERSIONS.get(kind, "apps/v1"), "kind": kind} for kind in _IMAGE_PATHS]
    if known and all(usual) and not any("patch" in rule for rule in rules):
        return known
    cause = f"Karmada edits containers only in {', '.join(_IMAGE_PATHS)}, and Moorage in the other selected kinds too"
    spec.lose("resourceSelectors", cause, "Give those edits a policy that selects only these kinds.")
    return select


def from_kubeadmiral(spec: Fields, select: list[Json]) -> Json:
    def rule_of(rule: Fields) -> Json:
        clusters, edits = rule.part("targetClusters"), rule.part("overriders")
        targets = kubeadmiral_clusters(clusters, clusters.words("clusters"))
        clusters.refuse_unknown()
        rule.refuse_lookalikes("targetClusters", "clusters", "clusterSelector", "clusterAffinity")
        operators = ("append", "delete", "overwrite")
        return {
            "targets": targets,
            "images": list(_kubeadmiral_images(edits.parts("image"))),
            "env": [edit for entry in edits.parts("envs") for edit in _env_edits(entry)],
            **{key: _list_edits(edits.parts(key), operators, "overwrite") for key in ("command", "args")},
            "patch": [
                *_key_edits(edits.parts("annotations"), "annotations", _KUBEADMIRAL_OPERATORS, "overwrite"),
                *_key_edits(edits.parts("labels"), "labels", _KUBEADMIRAL_OPERATORS, "overwrite"),
                *(_kubeadmiral_patch_step(entry) for entry in edits.parts("jsonpatch")),
            ],
        }

    return {"select": select, "rules": _rules(spec, spec.parts("overrideRules"), rule_of)}


def _rules(spec: Fields, sources: list[Fields], rule_of: Callable[[Fields], Json]) -> list[Json]:
    rules, is_short = [], False
    for source in sources:
        try:
            rule = pruned(rule_of(source))
            _check(rule, source)
        except (FieldError, InvalidFieldsError) as error:
            source.skip()
            for fault in faults_of(error):
                spec.losses.append(FieldError(f"{fault.cause}, so the rule is left out", fault.remedy, *fault.path))
            is_short = True
        else:
            rules.append(rule)
            is_short |= any("overriders" in loss.path for loss in (*spec.losses, *source.unknown()))
    if is_short and not any(rule.keys() - {"targets"} for rule in rules):
        spec.losses.extend(spec.unknown())
        raise spec.fault("", "none of its edits carries over")
    return rules


def _check(rule: Json, source: Fields) -> None:
    try:
        decode(Rule, rule)
    except InvalidFieldsError as error:  # Its paths are those of the new rule, which no file holds.
        raise source.fault("", str(error)) from None


def _karmada_image(entry: Fields, usual_paths: list[str]) -> Iterator[Json]:
    part = entry.choice("component", ("Registry", "Repository", "Tag")).lower()
    operator, value = entry.choice("operator", _KARMADA_OPERATORS), entry.text("value")
    path = entry.part("predicate").text("path")
    entry.refuse_unknown()
    edit = {part: "" if operator == "remove" else value} | ({"mode": "Append"} if operator == "add" else {})
    if part == "tag" and operator != "add":  # Karmada's Tag is a tag or a digest.
        if operator == "remove" or DIGEST.fullmatch(value):
            edit = {"tag": "", "digest": edit["tag"]}
        elif not TAG.fullmatch(value):
            entry.lose("value", "Karmada ignores a value that is neither a tag nor a digest, so it is left out")
            return iter(())
    if not (path or usual_paths):
        entry.lose("", "without a predicate, Karmada edits no image of the selected kinds, so it is left out")
    return (edit | {"path": each} for each in ([path] if path else usual_paths))


def _kubeadmiral_images(entries: list[Fields]) -> Iterator[Json]:
    follows_containers = False
    for entry in entries:
        path, containers = entry.text("imagePath"), entry.words("containerNames")
        if path and follows_containers:
            entry.lose("imagePath", "an edit at a path applies before the rule's other image edits")
        follows_containers |= not path
        for step in entry.parts("operations"):
            part = step.choice("imageComponent", ("Registry", "Repository", "Tag", "Digest")).lower()
            operator, value = step.choice("operator", _KUBEADMIRAL_OPERATORS, "overwrite"), step.text("value")
            where = {"path": path} if path else pruned({"containers": containers})
            edit = {part: "" if operator == "delete" else value}
            if part == "tag" and edit["tag"]:
                # KubeAdmiral keeps the digest. Here only a tag that fills a gap can.
                if operator == "overwrite":
                    yield where | {"tag": ""}
                yield where | edit | {"digest": "", "mode": "IfAbsent"}
            else:
                yield where | edit | ({"mode": "IfAbsent"} if operator == "addIfAbsent" else {})
        entry.refuse_unknown()


def _list_edits(entries: list[Fields], operators: tuple[str, ...], default: str = "") -> list[Json]:
    return [
        {
            "containers": [entry.required("containerName")],
            _LIST_EDITS[entry.choice("operator", operators, default)]: entry.words("value"),
        }
        for entry in entries
    ]


def _env_edits(entry: Fields) -> Iterator[Json]:
    containers = [entry.required("containerName")]
    op, when = _KEY_EDITS[entry.choice("operator", _KUBEADMIRAL_OPERATORS, "overwrite")]
    for variable in entry.parts("value"):
        new = {"value": variable.text("value"), "valueFrom": variable.get("valueFrom", dict[str, Any], {})}
        change: Json = {"remove": True} if op == "remove" else pruned(new) | {"when": when}
        yield {"containers": containers, "name": variable.required("name")} | change


def _key_edits(entries: list[Fields], field: str, operators: tuple[str, ...], default: str = "") -> Iterator[Json]:
    for entry in entries:
        op, when = _KEY_EDITS[entry.choice("operator", operators, default)]
        for key, value in entry.get("value", dict[str, str], {}).items():
            step = pruned({"op": op, "path": f"/metadata/{field}/{key.replace('~', '~0').replace('/', '~1')}"})
            yield step | ({} if op == "remove" else {"value": value}) | pruned({"when": when})


def _kubeadmiral_patch_step(entry: Fields) -> Json:
    """Its replace also creates a missing key, as add does. In a list, add would insert."""
    step = _patch_step(entry, "replace")
    is_in_list = step["path"].rpartition("/")[2].lstrip("-").isdecimal() or step["path"].endswith("/-")
    return step | {"op": "add"} if step["op"] == "replace" and not is_in_list else step


def _patch_step(entry: Fields, default: str = "") -> Json:
    step = {"op": entry.choice("operator", _KARMADA_OPERATORS, default), "path": entry.required("path")}
    entry.ignore("value")
    return step | ({"value": entry.raw["value"]} if "value" in entry.raw and step["op"] != "remove" else {})
