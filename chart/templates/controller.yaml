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
{{- $hosts := .Values.calendarHosts }}
{{- range .Values.reservations }}
{{- range (.spec | default .).windows }}
{{- if contains "://" (.calendar | default "") }}
{{- $hosts = append $hosts (urlParse .calendar).host }}
{{- end }}
{{- end }}
{{- end }}
{{- range uniq $hosts }}
{{- $args = append $args (printf "--calendar-host=%s" .) }}
{{- end }}
{{- range .Values.checkHosts }}
{{- $args = append $args (printf "--check-host=%s" .) }}
{{- end }}
{{- $args = concat $args .Values.extraArgs }}
{{- $scheme := join " " $args | contains " --tls-cert" | ternary ", scheme: HTTPS" "" }}
{{- if .Values.shared }}
{{- $account := "kind: ServiceAccount\nmetadata:\n" }}
{{- $annotated := $account }}
{{- with .Values.serviceAccount.annotations }}
{{- $annotated = printf "%s  annotations: %s\n" $account (toJson .) }}
{{- end }}
{{ .Files.Get "shared.yaml" | replace $account $annotated }}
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
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      containers:
      - name: controller
        image: {{ quote .Values.image }}
        args: {{ toJson $args }}
        env: {{ prepend .Values.env (dict "name" "KUBECONFIG" "value" "/etc/moorage/kubeconfig") | toJson }}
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
