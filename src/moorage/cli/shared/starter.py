"""The fleet file that `moorage init` writes."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from moorage.kube.config import Kubeconfig
from moorage.kube.errors import ConfigError
from moorage.model.core.objects import API_VERSION, natural
from moorage.model.core.warnings import Notice, Warn
from moorage.report.text import printable
from moorage.sources.yaml_writer import write_documents

# Hidden, so that -f passes over it in a folder.
SCHEMA_FILE = ".moorage-schema.json"
# The sandbox and the manual give this name to a cluster that runs no workloads.
_HUB = "hub"
_MODELINE = f"# yaml-language-server: $schema=./{SCHEMA_FILE}\n"

_STEPS = """\
#
# 1. See where the example would run:  moorage plan -f {file}
# 2. Describe your clusters below, and delete those that are not part of this fleet.
# 3. Add your manifests, unchanged:    moorage plan -f {file} -f MANIFESTS
# 4. Put `render --out DIR` in place of `plan` to write each cluster's manifests, or `apply` to send them.

"""
_FIRST_NODES = """\
  # These nodes are made up. Write your own, or delete nodeGroups and read them with `plan --live`.
  nodeGroups:
  - name: general
    nodes: 3
    # maxNodes: 10  # The autoscaler's ceiling.
    allocatable: {cpu: "4", memory: 16Gi}  # Of one node.
"""
_NODES = """\
  nodeGroups:  # Made up too.
  - name: general
    nodes: 3
    allocatable: {cpu: "4", memory: 16Gi}
"""
_LABELS = "  # labels: {topology.kubernetes.io/region: eu}  # Policies choose clusters, and spread, by labels.\n"
_POLICY = f"""\
# Which objects go where. A workload's ConfigMaps, Secrets and Services follow it.
apiVersion: {API_VERSION}
kind: ClusterPlacementPolicy
metadata:
  name: everything
spec:
  select: [{{}}]  # Or, say, [{{kind: Deployment, namespace: shop}}].
  divide: Weighted  # Or Single, Duplicate, Capacity, Pack or Scored.
  # Every cluster that gets any of it gets all of it, so one workload of one replica keeps all on one cluster.
  together: Policy  # With several charts, Release places each on its own.
  # spread: [{{topologyKey: topology.kubernetes.io/region}}]
  # failover: {{after: 5m}}  # Empties a cluster that has not been Ready for this long.
"""
_WORKLOAD = """\
# An example, to delete once you have your own manifests.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example
  annotations:
    moorage.dev/dry-run: "true"  # It is previewed, and sent nowhere.
spec:
  replicas: 6
  selector:
    matchLabels: {app: example}
  template:
    metadata:
      labels: {app: example}
    spec:
      containers:
      - name: example
        image: example.com/example:1.0
        resources:
          requests: {cpu: 500m, memory: 1Gi}
"""


def distinct_contexts(config: Kubeconfig) -> tuple[list[str], list[Notice]]:
    """One for each server, since a cluster that is listed twice would have its room promised twice."""
    by_server: dict[tuple[str, str], str] = {}
    notices = []
    for name in sorted(filter(None, config.contexts), key=lambda name: (name != config.current, natural(name))):
        try:
            server = config.access(name).server
        except ConfigError as error:
            cause = error.cause
        else:
            first = by_server.setdefault((server.server, server.tls_server_name), name)
            if first == name != _HUB:
                continue
            cause = "a hub runs no workloads" if name == _HUB else f'it has the same server as "{first}"'
        notices.append(Warn.SKIPPED_CONTEXT.about(name, cause=cause))
    return sorted(set(by_server.values()) - {_HUB}, key=natural), notices


def fleet_file(contexts: Sequence[str], file: str) -> str:
    named = _names(contexts or ("east", "west"))
    documents = [_cluster(name, context, is_first=not index) for index, (name, context) in enumerate(named.items())]
    documents[0] = _STEPS.format(file=printable(shlex.quote(file))) + documents[0]
    # The language server looks for its line in each document.
    return "---\n".join(_MODELINE + document for document in (*documents, _POLICY)) + f"---\n{_WORKLOAD}"


def _names(contexts: Sequence[str]) -> dict[str, str]:
    """Contexts by a name that a hub accepts. Of an ARN only the end is kept, where that tells it from the others."""
    short = {context: _simplified(context.rpartition("/")[2]) for context in contexts}
    uses, named = Counter(short.values()), dict[str, str]()
    for context in contexts:
        name = stem = short[context] if uses[short[context]] == 1 else _simplified(context)
        number = 1
        while name in named or name == _HUB or (name != context and name in contexts):
            number += 1
            name = f"{stem}-{number}"
        named[name] = context
    return named


def _simplified(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[-58:].strip("-") or "cluster"


def _cluster(name: str, context: str, *, is_first: bool) -> str:
    head = write_documents([{"apiVersion": API_VERSION, "kind": "Cluster", "metadata": {"name": name}}])
    connection = indent(write_documents([{"connection": {"context": context}}]), "  ")
    if is_first:
        return f"{head}{_LABELS}spec:\n{connection}{_FIRST_NODES}"
    return f"{head}spec:\n{connection}{_NODES}"
