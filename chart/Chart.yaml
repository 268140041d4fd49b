apiVersion: v2
name: moorage
description: A fleet scheduler for Kubernetes that answers before it acts
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
