apiVersion: example.com/v1
kind: Broker
metadata:
  name: b-1
  namespace: streams
  annotations: {moorage.dev/reserved: "true"}
spec: {profile: standard}
