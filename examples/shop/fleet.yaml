# Two clusters in Europe that are paid for, and one in the US that grows on demand.
apiVersion: moorage.dev/v1alpha1
kind: Cluster
metadata:
  name: eu-1
  labels: {topology.kubernetes.io/region: eu}
spec:
  nodeGroups:
  - name: general
    nodes: 3
    allocatable: {cpu: "8", memory: 32Gi}
    overhead: {cpu: 200m, memory: 512Mi}
---
apiVersion: moorage.dev/v1alpha1
kind: Cluster
metadata:
  name: eu-2
  labels: {topology.kubernetes.io/region: eu}
spec:
  nodeGroups:
  - name: general
    nodes: 4
    allocatable: {cpu: "8", memory: 32Gi}
    overhead: {cpu: 200m, memory: 512Mi}
---
apiVersion: moorage.dev/v1alpha1
kind: Cluster
metadata:
  name: us-1
  labels: {topology.kubernetes.io/region: us}
spec:
  nodeGroups:
  - name: general
    nodes: 1
    maxNodes: 10
    allocatable: {cpu: "4", memory: 16Gi}
    overhead: {cpu: 200m, memory: 512Mi}
    hourlyCost: 0.19
  - name: gpu
    nodes: 0
    maxNodes: 2
    allocatable: {cpu: "8", memory: 60Gi, nvidia.com/gpu: "1"}
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    hourlyCost: 1.21
