# Two whole instances are kept warm in each region.
apiVersion: moorage.dev/v1alpha1
kind: Reservation
metadata: {name: standard, namespace: kafka-pool}
spec:
  mode: Headroom
  count: 2
  per: topology.kubernetes.io/region
  unit:
    workloads: [{labelSelector: {matchLabels: {instance: standard}}}]
  claimants:
    namespaceSelector: {matchLabels: {plan: standard}}
---
# Each customer's instance lands as one, where a reserved one is.
apiVersion: moorage.dev/v1alpha1
kind: ClusterPlacementPolicy
metadata: {name: customers}
spec:
  select: [{labelSelector: {matchLabels: {role: customer}}}]
  divide: Single
  together: Namespace
  claim: kafka-pool/standard
---
apiVersion: v1
kind: Namespace
metadata:
  name: kafka-pool
  labels: {moorage.dev/fleet: "true"}
---
apiVersion: moorage.dev/v1alpha1
kind: Grant
metadata: {name: kafka-pool}
spec: {namespaces: [kafka-pool]}
