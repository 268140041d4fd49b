# A new customer.
apiVersion: v1
kind: Namespace
metadata:
  name: acme
  labels: {moorage.dev/fleet: "true", plan: standard}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: broker, namespace: acme, labels: {role: customer}}
spec:
  replicas: 3
  selector: {matchLabels: {app: broker}}
  template:
    metadata: {labels: {app: broker}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: broker}}}
      containers:
      - name: broker
        image: registry.example.com/broker:1
        resources: {requests: {cpu: 1500m, memory: 6Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: zookeeper, namespace: acme, labels: {role: customer}}
spec:
  replicas: 3
  selector: {matchLabels: {app: zookeeper}}
  template:
    metadata: {labels: {app: zookeeper}}
    spec:
      containers:
      - name: zookeeper
        image: registry.example.com/zookeeper:1
        resources: {requests: {cpu: 250m, memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: exporter, namespace: acme, labels: {role: customer}}
spec:
  replicas: 1
  selector: {matchLabels: {app: exporter}}
  template:
    metadata: {labels: {app: exporter}}
    spec:
      containers:
      - name: exporter
        image: registry.example.com/exporter:1
        resources: {requests: {cpu: 100m, memory: 256Mi}}
