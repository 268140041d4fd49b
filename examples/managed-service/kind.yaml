# A Broker names a profile, and its operator makes the pods of that size.
apiVersion: moorage.dev/v1alpha1
kind: WorkloadKind
metadata: {name: brokers.example.com}
spec:
  group: example.com
  kind: Broker
  stateful: true
  components:
  - {name: server, when: /spec/profile, equals: standard, replicas: 3, resources: {requests: {cpu: "4", memory: 16Gi}}}
  - {name: solo, when: /spec/profile, equals: developer, resources: {requests: {cpu: 500m, memory: 1Gi}}}
  - name: console
    resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: moorage.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: brokers, namespace: streams}
spec: {select: [{kind: Broker}], divide: Single}
