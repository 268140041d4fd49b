{{- if ne .Release.Namespace "moorage-system" }}
{{- fail "Install this chart with --namespace moorage-system --create-namespace." }}
{{- end }}
{{- $name := eq .Values.fleet "default" | ternary "moorage" (printf "moorage-%s" .Values.fleet) }}
{{- $args := list "controller" "--in-cluster" (printf "--fleet=%s" .Values.fleet) "--listen=0.0.0.0:8080" }}
{{- if .Values.tlsSecret }}
{{- $args = concat $args (list "--tls-cert=/etc/moorage-tls/tls.crt" "--tls-key=/etc/moorage-tls/tls.key") }}
{{- end }}
{{- if .Values.shardCredentialsSecret }}
{{- $args = append $args "--shard-credentials-dir=/etc/moorage-shards" }}
{{- end }}
{{- $args = concat $args .Values.extraArgs }}
{{- $scheme := join " " $args | contains " --tls-cert" | ternary ", scheme: HTTPS" "" }}
{{- if .Values.shared }}
{{ .Files.Get "shared.yaml" }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: moorage-system
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: moorage
      app.kubernetes.io/instance: {{ quote .Values.fleet }}
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: moorage
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: controller
        image: {{ quote .Values.image }}
        args: {{ toJson $args }}
        env: [{name: KUBECONFIG, value: /etc/moorage/kubeconfig}]
        ports: [{name: http, containerPort: 8080}]
        livenessProbe: {httpGet: {path: /healthz, port: http{{ $scheme }}}, timeoutSeconds: 5, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /readyz, port: http{{ $scheme }}}, timeoutSeconds: 5}
        resources: {{ toJson .Values.resources }}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: kubeconfig, mountPath: /etc/moorage}
        - {name: tmp, mountPath: /tmp}
        {{- if .Values.tlsSecret }}
        - {name: tls, mountPath: /etc/moorage-tls}
        {{- end }}
        {{- if .Values.shardCredentialsSecret }}
        - {name: shards, mountPath: /etc/moorage-shards}
        {{- end }}
      volumes:
      - {name: kubeconfig, secret: {secretName: {{ $name }}-kubeconfig, optional: true}}
      - {name: tmp, emptyDir: {medium: Memory}}
      {{- with .Values.shardCredentialsSecret }}
      - {name: shards, secret: {secretName: {{ quote . }}}}
      {{- end }}
      {{- with .Values.tlsSecret }}
      - {name: tls, secret: {secretName: {{ quote . }}}}
      {{- end }}
