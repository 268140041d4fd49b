# Written by `make reference`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: moorage
  namespace: moorage-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-base
  labels:
    moorage.dev/aggregate-to: moorage
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  - configmaps
  - secrets
  - services
  - endpoints
  - serviceaccounts
  - persistentvolumeclaims
  - resourcequotas
  - limitranges
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  - daemonsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  - networkpolicies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  - grpcroutes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  - rolebindings
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - moorage.dev
  resources:
  - clusters
  - shards
  - shardpools
  - tenants
  - placementpolicies
  - clusterplacementpolicies
  - overridepolicies
  - clusteroverridepolicies
  - workloadkinds
  - reservations
  - grants
  - fleetquotas
  - bundles
  - clusterbundles
  - placements
  - rolloutapprovals
  - rolloutrequests
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - moorage.dev
  resources:
  - clusters/status
  - shards/status
  - shardpools/status
  - tenants/status
  - placementpolicies/status
  - clusterplacementpolicies/status
  - overridepolicies/status
  - clusteroverridepolicies/status
  - workloadkinds/status
  - reservations/status
  - grants/status
  - fleetquotas/status
  - bundles/status
  - clusterbundles/status
  - placements/status
  - rolloutapprovals/status
  - rolloutrequests/status
  verbs:
  - update
  - patch
- apiGroups:
  - apps
  resources:
  - deployments/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - statefulsets/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets/status
  verbs:
  - patch
- apiGroups:
  - batch
  resources:
  - jobs/status
  verbs:
  - patch
- apiGroups:
  - batch
  resources:
  - cronjobs/status
  verbs:
  - patch
- apiGroups:
  - moorage.dev
  resources:
  - placements
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - moorage.dev
  resources:
  - rolloutapprovals
  - rolloutrequests
  verbs:
  - delete
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - get
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      moorage.dev/aggregate-to: moorage
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorage
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: moorage
subjects:
- kind: ServiceAccount
  name: moorage
  namespace: moorage-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: moorage
  namespace: moorage-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - create
  - update
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: moorage
  namespace: moorage-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: moorage
subjects:
- kind: ServiceAccount
  name: moorage
  namespace: moorage-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: moorage-status
  namespace: moorage-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: moorage-status
  namespace: moorage-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: moorage-status
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups:
  - moorage.dev
  resources:
  - tenants
  - placementpolicies
  - overridepolicies
  - reservations
  - bundles
  - placements
  - rolloutapprovals
  - rolloutrequests
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups:
  - moorage.dev
  resources:
  - tenants
  - placementpolicies
  - overridepolicies
  - reservations
  - bundles
  - rolloutrequests
  - tenants/scale
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-approver
rules:
- apiGroups:
  - moorage.dev
  resources:
  - rolloutapprovals
  verbs:
  - get
  - list
  - watch
  - create
- apiGroups:
  - moorage.dev
  resources:
  - placements
  verbs:
  - get
  - list
  - watch
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-inert
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      resources:
      - replicasets
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: moorage.dev/fleet
        operator: Exists
      - key: moorage.dev/inert
        operator: NotIn
        values:
        - "false"
  validations:
  - expression: "false"
    message: The objects of this namespace run on the fleet's clusters, not on the hub.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-inert
spec:
  policyName: moorage-inert
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-inert-controllers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      resources:
      - persistentvolumeclaims
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: moorage.dev/fleet
        operator: Exists
      - key: moorage.dev/inert
        operator: NotIn
        values:
        - "false"
  validations:
  - expression: '!(request.userInfo.username in [''system:kube-controller-manager'', ''system:serviceaccount:kube-system:cronjob-controller'', ''system:serviceaccount:kube-system:statefulset-controller''])'
    message: The CronJobs and StatefulSets of this namespace run on the fleet's clusters, not on the hub.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-inert-controllers
spec:
  policyName: moorage-inert-controllers
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-placements
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - moorage.dev
      apiVersions:
      - '*'
      resources:
      - placements
      - placements/status
      operations:
      - CREATE
      - UPDATE
      - DELETE
  validations:
  - expression: 'authorizer.group(''moorage.dev'').resource(''placements'').check(request.operation == ''DELETE'' ? ''delete'' : ''update'').allowed()'
    message: Only Moorage and the hub's administrators write Placements.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-placements
spec:
  policyName: moorage-placements
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-rollouts
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - moorage.dev
      apiVersions:
      - '*'
      resources:
      - rolloutapprovals
      - rolloutrequests
      operations:
      - CREATE
      - UPDATE
  validations:
  - expression: object.spec.user == request.userInfo.username
    message: spec.user must be the name by which the hub knows you.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-rollouts
spec:
  policyName: moorage-rollouts
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-bundles
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - moorage.dev
      apiVersions:
      - '*'
      resources:
      - bundles
      - clusterbundles
      operations:
      - CREATE
      - UPDATE
  validations:
  - expression: '!object.?spec.?manifests.orValue([]).exists(m, m.?apiVersion.orValue('''') == ''v1'' && m.?kind.orValue('''') == ''Secret'')'
    message: The values of a Secret belong in a Secret. `moorage bundle` puts them there.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-bundles
spec:
  policyName: moorage-bundles
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-members
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      resources:
      - namespaces
      operations:
      - CREATE
  validations:
  - expression: '!object.metadata.name.startsWith(''moorage-member-'') || authorizer.group(''moorage.dev'').resource(''clusters'').check(''update'').allowed()'
    message: A namespace of this name holds a member's Secrets, so only `moorage join` makes one.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-members
spec:
  policyName: moorage-members
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: moorage-namespaces
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      resources:
      - namespaces
      - namespaces/status
      - namespaces/finalize
      operations:
      - UPDATE
    objectSelector:
      matchExpressions:
      - key: moorage.dev/fleet
        operator: Exists
  validations:
  - expression: (object.metadata.labels == oldObject.metadata.labels && object.metadata.?annotations.orValue({}) == oldObject.metadata.?annotations.orValue({})) || authorizer.group('').resource('namespaces').check('update').allowed()
    message: Only the hub's administrators label or annotate a fleet's namespace.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: moorage-namespaces
spec:
  policyName: moorage-namespaces
  validationActions:
  - Deny
---
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-reserved
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: moorage-reserved
value: -10
preemptionPolicy: Never
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-traffic
  namespace: moorage-reserved
spec:
  podSelector: {}
  policyTypes:
  - Ingress
  - Egress
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-own-cluster
  labels:
    moorage.dev/aggregate-to: moorage
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - persistentvolumes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  - csinodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceslices
  - resourceclaims
  - resourceclaimtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - machinedeployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - podtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - capacitybuffers
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: moorage
  namespace: moorage-reserved
rules:
- apiGroups:
  - apps
  resources:
  - deployments
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - podtemplates
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - capacitybuffers
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: moorage
  namespace: moorage-reserved
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: moorage
subjects:
- kind: ServiceAccount
  name: moorage
  namespace: moorage-system
