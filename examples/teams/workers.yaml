apiVersion: apps/v1
kind: Deployment
metadata: {name: workers, namespace: ml}
spec:
  replicas: 8
  selector: {matchLabels: {app: workers}}
  template:
    metadata: {labels: {app: workers}}
    spec:
      containers: [{name: main, image: registry.example.com/workers:1, resources: {requests: {cpu: "2"}}}]
