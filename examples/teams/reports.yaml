apiVersion: batch/v1
kind: Job
metadata: {name: monthly, namespace: reports}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: registry.example.com/reports:1, resources: {requests: {cpu: "6"}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: weekly, namespace: reports}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: registry.example.com/reports:1, resources: {requests: {cpu: "4"}}}]
