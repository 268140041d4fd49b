{{- if .Values.denseScheduler.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage-dense, namespace: moorage-system}
{{- range list "kube-scheduler" "volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-dense-{{ . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ . }}"}
subjects: [{kind: ServiceAccount, name: moorage-dense, namespace: moorage-system}]
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: moorage-dense, namespace: moorage-system}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection: {leaderElect: false}
    profiles:
    - schedulerName: moorage-dense
      plugins: {score: {disabled: [{name: NodeResourcesBalancedAllocation}]}}
      pluginConfig:
      - {name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}
      - {name: PodTopologySpread, args: {defaultingType: List, defaultConstraints: []}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: moorage-dense, namespace: moorage-system}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: moorage-dense}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage-dense}
    spec:
      serviceAccountName: moorage-dense
      securityContext: {runAsNonRoot: true, {{ if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}runAsUser: 65532, {{ end }}seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: scheduler
        image: {{ .Values.denseScheduler.image | default (printf "registry.k8s.io/kube-scheduler:%s" (regexFind "v[0-9]+[.][0-9]+[.][0-9]+" .Capabilities.KubeVersion.Version)) | quote }}
        command: [kube-scheduler, --config=/etc/scheduler/config.yaml, --secure-port=0]
        resources: {requests: {cpu: 50m, memory: 128Mi}}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: config, mountPath: /etc/scheduler}]
      volumes: [{name: config, configMap: {name: moorage-dense}}]
{{- end }}
