{{- range $name := list "web" "api" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{ include "labels" $ }}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      containers:
      - {name: main, image: "example.com/shop:{{ $.Values.version }}", envFrom: [{secretRef: {name: password}}]}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: password
  {{ include "labels" . }}
  annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "-5"}
stringData: {password: hunter2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: a-migrate
  {{ include "labels" . }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "10"}
{{ include "job" . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: z-backup
  {{ include "labels" . }}
  annotations: {helm.sh/hook: pre-upgrade, helm.sh/hook-weight: "2", helm.sh/hook-delete-policy: hook-succeeded}
{{ include "job" . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: seed
  {{ include "labels" . }}
  annotations: {helm.sh/hook: post-install}
{{ include "job" . }}
  ttlSecondsAfterFinished: 3600
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wipe
  {{ include "labels" . }}
  annotations: {helm.sh/hook: pre-delete}
{{ include "job" . }}
