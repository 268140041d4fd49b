# Replicas are shared evenly between the regions. What cannot be divided goes whole to one cluster.
apiVersion: moorage.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: shop, namespace: shop}
spec:
  select: [{kind: Deployment}, {kind: DaemonSet}]
  divide: Weighted
  spread:
  - topologyKey: topology.kubernetes.io/region
  failover: {after: 5m}
---
# Customers' data stays in Europe.
apiVersion: moorage.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: orders, namespace: shop}
spec:
  select: [{kind: StatefulSet, name: orders}]
  divide: Single
  targets:
    selector:
      matchLabels: {topology.kubernetes.io/region: eu}
  priority: 10
---
apiVersion: moorage.dev/v1alpha1
kind: OverridePolicy
metadata: {name: mirrors, namespace: shop}
spec:
  select: [{}]
  rules:
  - targets:
      selector:
        matchLabels: {topology.kubernetes.io/region: eu}
    images: [{registry: eu.registry.example.com}]
