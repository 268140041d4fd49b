{{- if .Values.reservations }}
{{- $isDefault := eq .Values.fleet "default" }}
{{- $namespace := $isDefault | ternary "moorage-reservations" (printf "moorage-reservations-%s" .Values.fleet) }}
{{- $labels := dict "moorage.dev/fleet" ($isDefault | ternary "true" .Values.fleet) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels: {{ merge (dict "moorage.dev/inert" "false") $labels | toJson }}
---
apiVersion: moorage.dev/v1alpha1
kind: Grant
metadata:
  name: {{ $namespace }}
  labels: {{ toJson $labels }}
spec:
  namespaces: [{{ $namespace }}]
  allow: [Tolerations, Priorities, ClaimantNamespaces]
{{- with .Values.calendars }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: calendars
  namespace: {{ $namespace }}
data: {{ toJson . }}
{{- end }}
{{- range .Values.reservations }}
---
apiVersion: moorage.dev/v1alpha1
kind: Reservation
metadata:
  name: {{ required "Each of reservations needs a name." .name | toString | quote }}
  namespace: {{ $namespace }}
spec: {{ .spec | default (omit . "name") | toJson }}
{{- end }}
{{- end }}
