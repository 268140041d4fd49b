{{- define "labels" -}}
labels: {app.kubernetes.io/instance: {{ .Release.Name }}}
{{- end }}
{{- define "job" -}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "example.com/shop:{{ .Values.version }}", resources: {requests: {cpu: 10m}}}]
{{- end }}
