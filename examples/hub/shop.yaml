# What the administrator adds for the shop's team. The shop's own files go on the hub unchanged.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {moorage.dev/fleet: "true"}
---
apiVersion: moorage.dev/v1alpha1
kind: Grant
metadata: {name: shop}
spec:
  namespaces: [shop]
  allow: [Priorities, Tolerations]
