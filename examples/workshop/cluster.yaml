# The one cluster, which is its own hub. Only the user nodes matter here.
apiVersion: moorage.dev/v1alpha1
kind: Cluster
metadata: {name: campus}
spec:
  connection: {local: true}
  nodeGroups:
  - name: user
    nodes: 0
    maxNodes: 100
    allocatable: {cpu: 15890m, memory: 57Gi}
    overhead: {cpu: 470m, memory: 650Mi}
    labels: {hub.jupyter.org/node-purpose: user}
    taints: [{key: hub.jupyter.org/dedicated, value: user, effect: NoSchedule}]
    hourlyCost: 0.76
---
# On a hub, the controller reads only the namespaces that have this label and a Grant.
apiVersion: v1
kind: Namespace
metadata:
  name: jhub
  labels: {moorage.dev/fleet: "true", moorage.dev/inert: "false"}
---
apiVersion: moorage.dev/v1alpha1
kind: Grant
metadata: {name: jhub}
spec: {namespaces: [jhub], allow: [Tolerations]}
