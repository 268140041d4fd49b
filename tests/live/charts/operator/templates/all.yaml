apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app.kubernetes.io/instance: {{ .Release.Name }}}}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: "example.com/operator:{{ .Values.version }}"}]
---
apiVersion: v1
kind: Service
metadata: {name: web, labels: {app.kubernetes.io/instance: {{ .Release.Name }}}}
spec: {selector: {app: web}, ports: [{port: 443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}-{{ .Release.Name }}, labels: {app.kubernetes.io/instance: {{ .Release.Name }}}}
webhooks:
- name: guard.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {caBundle: "", service: {namespace: {{ .Release.Namespace }}, name: web}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}}
  rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [ingresses]}]
{{- range $kind := list "ServiceAccount" "Job" }}
---
apiVersion: {{ if eq $kind "Job" }}batch/v1{{ else }}v1{{ end }}
kind: {{ $kind }}
metadata:
  name: patch
  labels: {app.kubernetes.io/instance: {{ $.Release.Name }}}
  annotations: {helm.sh/hook: "post-install,post-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
{{- end }}
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: patch
      containers: [{name: main, image: example.com/patch:1, args: [--webhook={{ .Release.Namespace }}-{{ .Release.Name }}]}]
