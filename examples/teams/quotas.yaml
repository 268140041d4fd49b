# Two teams share one cluster of 16 CPUs.
apiVersion: moorage.dev/v1alpha1
kind: Cluster
metadata: {name: lab}
spec:
  nodeGroups: [{name: general, nodes: 2, allocatable: {cpu: "8", memory: 32Gi}}]
---
apiVersion: moorage.dev/v1alpha1
kind: FleetQuota
metadata: {name: research}
spec:
  namespaces: [ml]
  guaranteed: {cpu: "8"}
  limit: {cpu: "16"}
---
apiVersion: moorage.dev/v1alpha1
kind: FleetQuota
metadata: {name: reports}
spec:
  namespaces: [reports]
  guaranteed: {cpu: "8"}
---
apiVersion: moorage.dev/v1alpha1
kind: ClusterPlacementPolicy
metadata: {name: teams}
spec:
  select: [{}]
  divide: Weighted
  preemptible: true
