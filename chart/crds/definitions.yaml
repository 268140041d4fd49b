# Written by `make reference`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: Cluster
    plural: clusters
    singular: cluster
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Scheduling
      type: string
      jsonPath: .status.scheduling
    - name: Nodes
      type: string
      jsonPath: .status.nodes
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A target with nodes. It takes workloads.
        properties:
          spec:
            type: object
            properties:
              connection:
                description: How the cluster is reached.
                type: object
                properties:
                  context:
                    description: A context of the kubeconfig that Moorage runs with. For a Cluster, the default is its name.
                    type: string
                  secretRef:
                    description: A Secret on the hub whose key kubeconfig holds a kubeconfig.
                    type: object
                    properties:
                      namespace:
                        description: The namespace.
                        type: string
                      name:
                        description: The name.
                        type: string
                    required:
                    - namespace
                    - name
                  local:
                    description: The cluster that the controller runs against, or the current context.
                    type: boolean
                  pull:
                    description: The cluster's own agent dials the hub, which then needs no way to it. See `moorage join`.
                    type: boolean
              taints:
                description: NoSchedule keeps what is there and takes no more. NoExecute drains.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      description: The label's or taint's key.
                      type: string
                    effect:
                      description: What the taint does.
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      description: The value.
                      type: string
                    timeAdded:
                      description: When the taint was added.
                      type: string
                  required:
                  - key
                  - effect
              nodeGroups:
                description: The kinds of node that the cluster has or may add.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: The name.
                      type: string
                    allocatable:
                      description: What one node offers to pods.
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    nodes:
                      description: How many nodes there are.
                      type: integer
                      minimum: 0
                      maximum: 100000
                    maxNodes:
                      description: The autoscaler's ceiling. Default, what its autoscaler reports, or else nodes.
                      type: integer
                      minimum: 0
                      maximum: 100000
                    overhead:
                      description: What DaemonSets that are not among the inputs take on each node.
                      type: object
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    labels:
                      description: Labels of its nodes. They also match observed nodes to the group.
                      type: object
                      additionalProperties:
                        type: string
                    taints:
                      description: Taints of its nodes, which pods must tolerate.
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            description: The label's or taint's key.
                            type: string
                          effect:
                            description: What the taint does.
                            type: string
                            enum:
                            - NoExecute
                            - NoSchedule
                            - PreferNoSchedule
                          value:
                            description: The value.
                            type: string
                          timeAdded:
                            description: When the taint was added.
                            type: string
                        required:
                        - key
                        - effect
                    hourlyCost:
                      description: The price of one node for an hour.
                      type: number
                      minimum: 0
                      maximum: 1000000000
                  required:
                  - name
                  - allocatable
              limits:
                description: What the autoscaler lets all the cluster's nodes add up to. It replaces what is read from cluster-autoscaler's flags.
                type: object
                properties:
                  nodes:
                    description: The most nodes.
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  cpu:
                    description: The most cores.
                    x-kubernetes-preserve-unknown-fields: true
                  memory:
                    description: The most memory.
                    x-kubernetes-preserve-unknown-fields: true
              pauseImage:
                description: The image of reserved pods.
                type: string
              kubectlImage:
                description: The image with which a rendered CronJob ends reserved pods.
                type: string
              capacityBuffers:
                description: Keep headroom with CapacityBuffers in place of pause pods, if the cluster serves them.
                type: boolean
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shards.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: Shard
    plural: shards
    singular: shard
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Capacity
      type: string
      jsonPath: .spec.capacity
    - name: Used
      type: string
      jsonPath: .status.used
    - name: Doubt
      type: string
      jsonPath: .status.load.doubt
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A target with counted slots. It takes Tenants.
        properties:
          spec:
            type: object
            properties:
              capacity:
                description: The number of slots.
                type: integer
                minimum: 0
                maximum: 2147483647
              softLimit:
                description: At this load, it is chosen only when every other candidate is at its own.
                type: integer
                minimum: 0
                maximum: 2147483647
              used:
                description: Slots taken by what Moorage did not place.
                type: integer
                minimum: 0
                maximum: 2147483647
              taints:
                description: NoSchedule keeps what is there and takes no more. NoExecute drains.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      description: The label's or taint's key.
                      type: string
                    effect:
                      description: What the taint does.
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      description: The value.
                      type: string
                    timeAdded:
                      description: When the taint was added.
                      type: string
                  required:
                  - key
                  - effect
              load:
                description: Where the number of slots in use is read from.
                type: object
                properties:
                  status:
                    description: A field of an object.
                    type: object
                    properties:
                      apiVersion:
                        description: The API group and version. Only the group is compared.
                        type: string
                      kind:
                        description: The kind of object.
                        type: string
                      name:
                        description: The name.
                        type: string
                      path:
                        description: A JSON Pointer.
                        type: string
                      namespace:
                        description: The namespace.
                        type: string
                      connection:
                        description: How the cluster is reached.
                        type: object
                        properties:
                          context:
                            description: A context of the kubeconfig that Moorage runs with. For a Cluster, the default is its name.
                            type: string
                          secretRef:
                            description: A Secret on the hub whose key kubeconfig holds a kubeconfig.
                            type: object
                            properties:
                              namespace:
                                description: The namespace.
                                type: string
                              name:
                                description: The name.
                                type: string
                            required:
                            - namespace
                            - name
                          local:
                            description: The cluster that the controller runs against, or the current context.
                            type: boolean
                    required:
                    - apiVersion
                    - kind
                    - name
                    - path
                  metrics:
                    description: A Prometheus metric, summed over its other labels.
                    type: object
                    properties:
                      url:
                        description: The address.
                        type: string
                      tls:
                        description: Certificates, as files. On a hub they are in the controller's --shard-credentials-dir.
                        type: object
                        properties:
                          ca:
                            description: The file of the authority that the server's certificate is from.
                            type: string
                          cert:
                            description: The file of the client's certificate.
                            type: string
                          key:
                            description: The file of the client's key.
                            type: string
                      token:
                        description: A bearer token. On a hub, use secretRef.
                        type: string
                      tokenFile:
                        description: The file of a bearer token. On a hub it is in the controller's --shard-credentials-dir.
                        type: string
                      secretRef:
                        description: A Secret in moorage-system, labelled moorage.dev/shard-credentials=true, with the keys hosts and any of token, ca.crt, tls.crt and tls.key.
                        type: object
                        properties:
                          namespace:
                            description: The namespace.
                            type: string
                          name:
                            description: The name.
                            type: string
                        required:
                        - namespace
                        - name
                      metric:
                        description: The metric's name.
                        type: string
                      labels:
                        description: Labels that a series must have.
                        type: object
                        additionalProperties:
                          type: string
                    required:
                    - url
                    - metric
                  endpoint:
                    description: A JSON answer over HTTP, as moorage agent gives.
                    type: object
                    properties:
                      url:
                        description: The address.
                        type: string
                      tls:
                        description: Certificates, as files. On a hub they are in the controller's --shard-credentials-dir.
                        type: object
                        properties:
                          ca:
                            description: The file of the authority that the server's certificate is from.
                            type: string
                          cert:
                            description: The file of the client's certificate.
                            type: string
                          key:
                            description: The file of the client's key.
                            type: string
                      token:
                        description: A bearer token. On a hub, use secretRef.
                        type: string
                      tokenFile:
                        description: The file of a bearer token. On a hub it is in the controller's --shard-credentials-dir.
                        type: string
                      secretRef:
                        description: A Secret in moorage-system, labelled moorage.dev/shard-credentials=true, with the keys hosts and any of token, ca.crt, tls.crt and tls.key.
                        type: object
                        properties:
                          namespace:
                            description: The namespace.
                            type: string
                          name:
                            description: The name.
                            type: string
                        required:
                        - namespace
                        - name
                      path:
                        description: A JSON Pointer.
                        type: string
                    required:
                    - url
                  index:
                    description: Moorage counts objects of this kind itself.
                    type: object
                    properties:
                      apiVersion:
                        description: The API group and version. Only the group is compared.
                        type: string
                      kind:
                        description: The kind of object.
                        type: string
                      connection:
                        description: How the cluster is reached.
                        type: object
                        properties:
                          context:
                            description: A context of the kubeconfig that Moorage runs with. For a Cluster, the default is its name.
                            type: string
                          secretRef:
                            description: A Secret on the hub whose key kubeconfig holds a kubeconfig.
                            type: object
                            properties:
                              namespace:
                                description: The namespace.
                                type: string
                              name:
                                description: The name.
                                type: string
                            required:
                            - namespace
                            - name
                          local:
                            description: The cluster that the controller runs against, or the current context.
                            type: boolean
                    required:
                    - apiVersion
                    - kind
                  staleAfter:
                    description: How old a report may be, and how long it may take to show a decision. Default, 2m.
                    type: string
            required:
            - capacity
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shardpools.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: ShardPool
    plural: shardpools
    singular: shardpool
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Shards
      type: string
      jsonPath: .status.shards
    - name: Used
      type: string
      jsonPath: .status.used
    - name: Trouble
      type: string
      jsonPath: .status.trouble
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Shards that are discovered, from a StatefulSet's pods or from kcp.
        properties:
          spec:
            type: object
            properties:
              capacity:
                description: The number of slots.
                type: integer
                minimum: 1
                maximum: 2147483647
              statefulSet:
                description: The StatefulSet whose pods are the shards.
                type: object
                properties:
                  namespace:
                    description: The namespace.
                    type: string
                  name:
                    description: The name.
                    type: string
                  cluster:
                    description: The Cluster that it runs on. Default, local.
                    type: string
                required:
                - namespace
                - name
              autoscale:
                description: Lets the controller size the StatefulSet.
                type: object
                properties:
                  max:
                    description: The most pods.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  min:
                    description: The fewest pods. Default, 1.
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  compactAfter:
                    description: How long fewer pods must have been enough before the pool shrinks. Default, 5m.
                    type: string
                required:
                - max
              kcp:
                description: A kcp installation's root, or its admin API.
                type: object
                properties:
                  connection:
                    description: How the cluster is reached.
                    type: object
                    properties:
                      context:
                        description: A context of the kubeconfig that Moorage runs with. For a Cluster, the default is its name.
                        type: string
                      secretRef:
                        description: A Secret on the hub whose key kubeconfig holds a kubeconfig.
                        type: object
                        properties:
                          namespace:
                            description: The namespace.
                            type: string
                          name:
                            description: The name.
                            type: string
                        required:
                        - namespace
                        - name
                      local:
                        description: The cluster that the controller runs against, or the current context.
                        type: boolean
                  load:
                    description: Where the number of slots in use is read from.
                    type: string
                    enum:
                    - index
                    - metrics
                    - status
                  staleAfter:
                    description: How old a report may be, and how long it may take to show a decision. Default, 2m.
                    type: string
            required:
            - capacity
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenants.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: Tenant
    plural: tenants
    singular: tenant
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Replicas
      type: string
      jsonPath: .spec.replicas
    - name: Placed
      type: string
      jsonPath: .status.replicas
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A workload that needs slots on Shards.
        properties:
          spec:
            type: object
            properties:
              replicas:
                description: How many.
                type: integer
                minimum: 0
                maximum: 2147483647
                default: 1
            default: {}
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placementpolicies.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: PlacementPolicy
    plural: placementpolicies
    singular: placementpolicy
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Divide
      type: string
      jsonPath: .spec.divide
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Which objects of its own namespace go where.
        properties:
          spec:
            type: object
            properties:
              select:
                description: Which objects. An empty entry is everything in scope.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The API group and version. Only the group is compared.
                      type: string
                    kind:
                      description: The kind of object.
                      type: string
                    namespace:
                      description: The namespace.
                      type: string
                    name:
                      description: The name.
                      type: string
                    labelSelector:
                      description: Selects objects by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                minItems: 1
              divide:
                description: How replicas are shared among targets.
                type: string
                enum:
                - Capacity
                - Duplicate
                - Pack
                - Scored
                - Single
                - Weighted
              targets:
                description: Which clusters or shards.
                type: object
                properties:
                  names:
                    description: Targets, by name.
                    type: array
                    items:
                      type: string
                    minItems: 1
                  selector:
                    description: Targets, by their labels.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's or taint's key.
                              type: string
                            operator:
                              description: How the value is compared.
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - Gt
                              - In
                              - Lt
                              - NotIn
                            values:
                              description: The values.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                  exclude:
                    description: Targets to leave out, by name.
                    type: array
                    items:
                      type: string
                  tolerations:
                    description: The taints that are no obstacle.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's or taint's key.
                          type: string
                        operator:
                          description: How the value is compared.
                          type: string
                          enum:
                          - ""
                          - Equal
                          - Exists
                          - Gt
                          - Lt
                        value:
                          description: The value.
                          type: string
                        effect:
                          description: What the taint does.
                          type: string
                          enum:
                          - ""
                          - NoExecute
                          - NoSchedule
                          - PreferNoSchedule
                        tolerationSeconds:
                          description: Ignored for targets.
                          type: integer
                  max:
                    description: The most targets that one workload may use.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
              preferences:
                description: Weights, bounds and tiers. The first entry that matches a target applies.
                type: array
                items:
                  type: object
                  properties:
                    names:
                      description: Targets, by name.
                      type: array
                      items:
                        type: string
                      minItems: 1
                    selector:
                      description: Targets, by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    exclude:
                      description: Targets to leave out, by name.
                      type: array
                      items:
                        type: string
                    weight:
                      description: Its share, relative to the others.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    min:
                      description: The fewest replicas on each of these targets.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    max:
                      description: The most replicas on each of these targets.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    tier:
                      description: Lower tiers fill first and empty last.
                      type: integer
                      minimum: -2147483647
                      maximum: 2147483647
              spread:
                description: Keeps the replicas level over the values of a label of targets.
                type: array
                items:
                  type: object
                  properties:
                    topologyKey:
                      description: The label whose values are the domains.
                      type: string
                    maxSkew:
                      description: The greatest difference between two domains. Default, 1.
                      type: integer
                      minimum: 1
                      maximum: 2147483647
                    whenUnsatisfiable:
                      description: Whether the skew is a wish or a limit.
                      type: string
                      enum:
                      - DoNotSchedule
                      - ScheduleAnyway
              plugins:
                description: Filter, score and removal plugins.
                type: object
                properties:
                  filter:
                    description: Plugins that rule targets out.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        weight:
                          description: What the plugin's scores are multiplied by in the sum.
                          type: number
                          minimum: 0
                          maximum: 1000000
                        args:
                          description: The plugin's arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                  score:
                    description: Plugins that choose where the next replica goes.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        weight:
                          description: What the plugin's scores are multiplied by in the sum.
                          type: number
                          minimum: 0
                          maximum: 1000000
                        args:
                          description: The plugin's arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                  remove:
                    description: Plugins that choose where the next replica is taken away.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        weight:
                          description: What the plugin's scores are multiplied by in the sum.
                          type: number
                          minimum: 0
                          maximum: 1000000
                        args:
                          description: The plugin's arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
              together:
                description: Places the workloads of a release (the default), of a namespace or of the policy on the same targets.
                type: string
                enum:
                - Namespace
                - None
                - Policy
                - Release
              partial:
                description: If false, a workload grows by all that is missing or not at all.
                type: boolean
              followers:
                description: Whether ConfigMaps, Secrets and the like go with a workload.
                type: boolean
              broadcast:
                description: Sends selected objects that run no pods to every eligible cluster.
                type: boolean
              failover:
                description: Moves replicas off a target that is not Ready, or on which they are unhealthy. Left out, none move.
                type: object
                properties:
                  after:
                    description: How long a target must have been not Ready before it is emptied.
                    type: string
                  unhealthyAfter:
                    description: How long replicas must have been unhealthy on a cluster before they move.
                    type: string
              priority:
                description: The higher gets scarce room first.
                type: integer
                minimum: -2147483647
                maximum: 2147483647
              preemptible:
                description: Whether its workloads may be evicted, for a higher priority or for another quota's guarantee.
                type: boolean
              precedence:
                description: The higher wins an object that several policies select.
                type: integer
                minimum: -2147483647
                maximum: 2147483647
              claim:
                description: The Reservation that these workloads use, as NAME or NAMESPACE/NAME.
                type: string
              rollout:
                description: How a change reaches the clusters. By default one gets it first, and a failure stops it.
                type: object
                properties:
                  strategy:
                    description: Staged sends a change in waves. AllAtOnce sends it to every cluster at once, and never rolls back.
                    type: string
                    enum:
                    - AllAtOnce
                    - Staged
                  stages:
                    description: A cluster is in the first stage that matches it. The others form a last stage.
                    type: array
                    items:
                      type: object
                      properties:
                        names:
                          description: Targets, by name.
                          type: array
                          items:
                            type: string
                          minItems: 1
                        selector:
                          description: Targets, by their labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Requirements that must all hold.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's or taint's key.
                                    type: string
                                  operator:
                                    description: How the value is compared.
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - Gt
                                    - In
                                    - Lt
                                    - NotIn
                                  values:
                                    description: The values.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                        exclude:
                          description: Targets to leave out, by name.
                          type: array
                          items:
                            type: string
                        name:
                          description: The name.
                          type: string
                        soak:
                          description: How long the stage must stay healthy before the next begins.
                          type: string
                        maxConcurrent:
                          description: The most clusters in one wave, as a number or a share such as 25%. Default, the whole stage.
                          x-kubernetes-preserve-unknown-fields: true
                        approval:
                          description: Wait for a person before this stage.
                          type: boolean
                        checks:
                          description: Queries that must stay within their bounds all through the soak.
                          type: array
                          items:
                            type: object
                            properties:
                              prometheus:
                                description: An instant query to Prometheus.
                                type: object
                                properties:
                                  url:
                                    description: Its address, without /api/v1. On a hub, its host must be given with --check-host.
                                    type: string
                                  query:
                                    description: The PromQL expression. $cluster stands for each cluster of the stage.
                                    type: string
                                  min:
                                    description: The least that any series may be.
                                    type: number
                                  max:
                                    description: The most that any series may be.
                                    type: number
                                required:
                                - url
                                - query
                            required:
                            - prometheus
                      required:
                      - name
                  deadline:
                    description: How long a cluster may take to become ready, or a check go unanswered, before the rollout fails.
                    type: string
                  onFailure:
                    description: Default, Rollback. It is Halt for stateful workloads, upgrade hooks, and changes to CRDs or claims.
                    type: string
                    enum:
                    - Halt
                    - Rollback
                  restartOnConfigChange:
                    description: Stamps the pod templates with a digest of their ConfigMaps, so that a change restarts the pods.
                    type: boolean
            required:
            - select
            - divide
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterplacementpolicies.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: ClusterPlacementPolicy
    plural: clusterplacementpolicies
    singular: clusterplacementpolicy
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Divide
      type: string
      jsonPath: .spec.divide
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Which objects of any namespace go where.
        properties:
          spec:
            type: object
            properties:
              select:
                description: Which objects. An empty entry is everything in scope.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The API group and version. Only the group is compared.
                      type: string
                    kind:
                      description: The kind of object.
                      type: string
                    namespace:
                      description: The namespace.
                      type: string
                    name:
                      description: The name.
                      type: string
                    labelSelector:
                      description: Selects objects by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                minItems: 1
              divide:
                description: How replicas are shared among targets.
                type: string
                enum:
                - Capacity
                - Duplicate
                - Pack
                - Scored
                - Single
                - Weighted
              targets:
                description: Which clusters or shards.
                type: object
                properties:
                  names:
                    description: Targets, by name.
                    type: array
                    items:
                      type: string
                    minItems: 1
                  selector:
                    description: Targets, by their labels.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's or taint's key.
                              type: string
                            operator:
                              description: How the value is compared.
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - Gt
                              - In
                              - Lt
                              - NotIn
                            values:
                              description: The values.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                  exclude:
                    description: Targets to leave out, by name.
                    type: array
                    items:
                      type: string
                  tolerations:
                    description: The taints that are no obstacle.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's or taint's key.
                          type: string
                        operator:
                          description: How the value is compared.
                          type: string
                          enum:
                          - ""
                          - Equal
                          - Exists
                          - Gt
                          - Lt
                        value:
                          description: The value.
                          type: string
                        effect:
                          description: What the taint does.
                          type: string
                          enum:
                          - ""
                          - NoExecute
                          - NoSchedule
                          - PreferNoSchedule
                        tolerationSeconds:
                          description: Ignored for targets.
                          type: integer
                  max:
                    description: The most targets that one workload may use.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
              preferences:
                description: Weights, bounds and tiers. The first entry that matches a target applies.
                type: array
                items:
                  type: object
                  properties:
                    names:
                      description: Targets, by name.
                      type: array
                      items:
                        type: string
                      minItems: 1
                    selector:
                      description: Targets, by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    exclude:
                      description: Targets to leave out, by name.
                      type: array
                      items:
                        type: string
                    weight:
                      description: Its share, relative to the others.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    min:
                      description: The fewest replicas on each of these targets.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    max:
                      description: The most replicas on each of these targets.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    tier:
                      description: Lower tiers fill first and empty last.
                      type: integer
                      minimum: -2147483647
                      maximum: 2147483647
              spread:
                description: Keeps the replicas level over the values of a label of targets.
                type: array
                items:
                  type: object
                  properties:
                    topologyKey:
                      description: The label whose values are the domains.
                      type: string
                    maxSkew:
                      description: The greatest difference between two domains. Default, 1.
                      type: integer
                      minimum: 1
                      maximum: 2147483647
                    whenUnsatisfiable:
                      description: Whether the skew is a wish or a limit.
                      type: string
                      enum:
                      - DoNotSchedule
                      - ScheduleAnyway
              plugins:
                description: Filter, score and removal plugins.
                type: object
                properties:
                  filter:
                    description: Plugins that rule targets out.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        weight:
                          description: What the plugin's scores are multiplied by in the sum.
                          type: number
                          minimum: 0
                          maximum: 1000000
                        args:
                          description: The plugin's arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                  score:
                    description: Plugins that choose where the next replica goes.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        weight:
                          description: What the plugin's scores are multiplied by in the sum.
                          type: number
                          minimum: 0
                          maximum: 1000000
                        args:
                          description: The plugin's arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                  remove:
                    description: Plugins that choose where the next replica is taken away.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        weight:
                          description: What the plugin's scores are multiplied by in the sum.
                          type: number
                          minimum: 0
                          maximum: 1000000
                        args:
                          description: The plugin's arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
              together:
                description: Places the workloads of a release (the default), of a namespace or of the policy on the same targets.
                type: string
                enum:
                - Namespace
                - None
                - Policy
                - Release
              partial:
                description: If false, a workload grows by all that is missing or not at all.
                type: boolean
              followers:
                description: Whether ConfigMaps, Secrets and the like go with a workload.
                type: boolean
              broadcast:
                description: Sends selected objects that run no pods to every eligible cluster.
                type: boolean
              failover:
                description: Moves replicas off a target that is not Ready, or on which they are unhealthy. Left out, none move.
                type: object
                properties:
                  after:
                    description: How long a target must have been not Ready before it is emptied.
                    type: string
                  unhealthyAfter:
                    description: How long replicas must have been unhealthy on a cluster before they move.
                    type: string
              priority:
                description: The higher gets scarce room first.
                type: integer
                minimum: -2147483647
                maximum: 2147483647
              preemptible:
                description: Whether its workloads may be evicted, for a higher priority or for another quota's guarantee.
                type: boolean
              precedence:
                description: The higher wins an object that several policies select.
                type: integer
                minimum: -2147483647
                maximum: 2147483647
              claim:
                description: The Reservation that these workloads use, as NAME or NAMESPACE/NAME.
                type: string
              rollout:
                description: How a change reaches the clusters. By default one gets it first, and a failure stops it.
                type: object
                properties:
                  strategy:
                    description: Staged sends a change in waves. AllAtOnce sends it to every cluster at once, and never rolls back.
                    type: string
                    enum:
                    - AllAtOnce
                    - Staged
                  stages:
                    description: A cluster is in the first stage that matches it. The others form a last stage.
                    type: array
                    items:
                      type: object
                      properties:
                        names:
                          description: Targets, by name.
                          type: array
                          items:
                            type: string
                          minItems: 1
                        selector:
                          description: Targets, by their labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Requirements that must all hold.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's or taint's key.
                                    type: string
                                  operator:
                                    description: How the value is compared.
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - Gt
                                    - In
                                    - Lt
                                    - NotIn
                                  values:
                                    description: The values.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                        exclude:
                          description: Targets to leave out, by name.
                          type: array
                          items:
                            type: string
                        name:
                          description: The name.
                          type: string
                        soak:
                          description: How long the stage must stay healthy before the next begins.
                          type: string
                        maxConcurrent:
                          description: The most clusters in one wave, as a number or a share such as 25%. Default, the whole stage.
                          x-kubernetes-preserve-unknown-fields: true
                        approval:
                          description: Wait for a person before this stage.
                          type: boolean
                        checks:
                          description: Queries that must stay within their bounds all through the soak.
                          type: array
                          items:
                            type: object
                            properties:
                              prometheus:
                                description: An instant query to Prometheus.
                                type: object
                                properties:
                                  url:
                                    description: Its address, without /api/v1. On a hub, its host must be given with --check-host.
                                    type: string
                                  query:
                                    description: The PromQL expression. $cluster stands for each cluster of the stage.
                                    type: string
                                  min:
                                    description: The least that any series may be.
                                    type: number
                                  max:
                                    description: The most that any series may be.
                                    type: number
                                required:
                                - url
                                - query
                            required:
                            - prometheus
                      required:
                      - name
                  deadline:
                    description: How long a cluster may take to become ready, or a check go unanswered, before the rollout fails.
                    type: string
                  onFailure:
                    description: Default, Rollback. It is Halt for stateful workloads, upgrade hooks, and changes to CRDs or claims.
                    type: string
                    enum:
                    - Halt
                    - Rollback
                  restartOnConfigChange:
                    description: Stamps the pod templates with a digest of their ConfigMaps, so that a change restarts the pods.
                    type: boolean
            required:
            - select
            - divide
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: overridepolicies.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: OverridePolicy
    plural: overridepolicies
    singular: overridepolicy
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Per-target edits to objects of its own namespace.
        properties:
          spec:
            type: object
            properties:
              select:
                description: Which objects. An empty entry is everything in scope.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The API group and version. Only the group is compared.
                      type: string
                    kind:
                      description: The kind of object.
                      type: string
                    namespace:
                      description: The namespace.
                      type: string
                    name:
                      description: The name.
                      type: string
                    labelSelector:
                      description: Selects objects by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                minItems: 1
              rules:
                description: The edits, in order.
                type: array
                items:
                  type: object
                  properties:
                    targets:
                      description: Which clusters or shards.
                      type: object
                      properties:
                        names:
                          description: Targets, by name.
                          type: array
                          items:
                            type: string
                          minItems: 1
                        selector:
                          description: Targets, by their labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Requirements that must all hold.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's or taint's key.
                                    type: string
                                  operator:
                                    description: How the value is compared.
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - Gt
                                    - In
                                    - Lt
                                    - NotIn
                                  values:
                                    description: The values.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                        exclude:
                          description: Targets to leave out, by name.
                          type: array
                          items:
                            type: string
                    images:
                      description: Edits to container images.
                      type: array
                      items:
                        type: object
                        properties:
                          containers:
                            description: The containers to edit. Default, all.
                            type: array
                            items:
                              type: string
                          registry:
                            description: The image's new registry.
                            type: string
                          repository:
                            description: The image's new repository.
                            type: string
                          tag:
                            description: The image's new tag.
                            type: string
                          digest:
                            description: The image's new digest.
                            type: string
                          mode:
                            description: Whether the parts given replace the old ones, fill in absent ones, or are appended to them.
                            type: string
                            enum:
                            - Append
                            - IfAbsent
                            - Replace
                          path:
                            description: A JSON Pointer to the images to edit, in which * stands for each entry of a list or a map.
                            type: string
                    env:
                      description: Environment variables, as a mapping or a list of edits.
                      x-kubernetes-preserve-unknown-fields: true
                    command:
                      description: A container's command, as a list of words or of edits.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    args:
                      description: Container arguments, as a list of words or of edits.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    labels:
                      description: Labels to set. A null value removes one.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    annotations:
                      description: Annotations to set. A null value removes one.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    merge:
                      description: A JSON merge patch.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    patch:
                      description: JSON Patch operations.
                      type: array
                      items:
                        type: object
                        properties:
                          op:
                            description: The operation.
                            type: string
                            enum:
                            - add
                            - copy
                            - move
                            - remove
                            - replace
                            - test
                          path:
                            description: A JSON Pointer.
                            type: string
                          value:
                            description: The value.
                            x-kubernetes-preserve-unknown-fields: true
                          from:
                            description: The JSON Pointer to move or copy from.
                            type: string
                          when:
                            description: The step is skipped unless its path is Present, or Absent.
                            type: string
                            enum:
                            - Absent
                            - Present
                        required:
                        - op
                        - path
            required:
            - select
            - rules
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteroverridepolicies.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: ClusterOverridePolicy
    plural: clusteroverridepolicies
    singular: clusteroverridepolicy
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Per-target edits to objects of any namespace.
        properties:
          spec:
            type: object
            properties:
              select:
                description: Which objects. An empty entry is everything in scope.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The API group and version. Only the group is compared.
                      type: string
                    kind:
                      description: The kind of object.
                      type: string
                    namespace:
                      description: The namespace.
                      type: string
                    name:
                      description: The name.
                      type: string
                    labelSelector:
                      description: Selects objects by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                minItems: 1
              rules:
                description: The edits, in order.
                type: array
                items:
                  type: object
                  properties:
                    targets:
                      description: Which clusters or shards.
                      type: object
                      properties:
                        names:
                          description: Targets, by name.
                          type: array
                          items:
                            type: string
                          minItems: 1
                        selector:
                          description: Targets, by their labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Requirements that must all hold.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's or taint's key.
                                    type: string
                                  operator:
                                    description: How the value is compared.
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - Gt
                                    - In
                                    - Lt
                                    - NotIn
                                  values:
                                    description: The values.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
                        exclude:
                          description: Targets to leave out, by name.
                          type: array
                          items:
                            type: string
                    images:
                      description: Edits to container images.
                      type: array
                      items:
                        type: object
                        properties:
                          containers:
                            description: The containers to edit. Default, all.
                            type: array
                            items:
                              type: string
                          registry:
                            description: The image's new registry.
                            type: string
                          repository:
                            description: The image's new repository.
                            type: string
                          tag:
                            description: The image's new tag.
                            type: string
                          digest:
                            description: The image's new digest.
                            type: string
                          mode:
                            description: Whether the parts given replace the old ones, fill in absent ones, or are appended to them.
                            type: string
                            enum:
                            - Append
                            - IfAbsent
                            - Replace
                          path:
                            description: A JSON Pointer to the images to edit, in which * stands for each entry of a list or a map.
                            type: string
                    env:
                      description: Environment variables, as a mapping or a list of edits.
                      x-kubernetes-preserve-unknown-fields: true
                    command:
                      description: A container's command, as a list of words or of edits.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    args:
                      description: Container arguments, as a list of words or of edits.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                    labels:
                      description: Labels to set. A null value removes one.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    annotations:
                      description: Annotations to set. A null value removes one.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    merge:
                      description: A JSON merge patch.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    patch:
                      description: JSON Patch operations.
                      type: array
                      items:
                        type: object
                        properties:
                          op:
                            description: The operation.
                            type: string
                            enum:
                            - add
                            - copy
                            - move
                            - remove
                            - replace
                            - test
                          path:
                            description: A JSON Pointer.
                            type: string
                          value:
                            description: The value.
                            x-kubernetes-preserve-unknown-fields: true
                          from:
                            description: The JSON Pointer to move or copy from.
                            type: string
                          when:
                            description: The step is skipped unless its path is Present, or Absent.
                            type: string
                            enum:
                            - Absent
                            - Present
                        required:
                        - op
                        - path
            required:
            - select
            - rules
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadkinds.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: WorkloadKind
    plural: workloadkinds
    singular: workloadkind
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Teaches Moorage which pods a custom resource runs.
        properties:
          spec:
            type: object
            properties:
              group:
                description: The API group.
                type: string
              kind:
                description: The kind of object.
                type: string
              components:
                description: The sets of like pods.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: The name.
                      type: string
                    replicas:
                      description: The number of pods, or the JSON Pointer to it. A * makes a component for each entry.
                      x-kubernetes-preserve-unknown-fields: true
                    template:
                      description: The JSON Pointer to the pod template.
                      type: string
                    resources:
                      description: The containers' resources, or JSON Pointers to them.
                      x-kubernetes-preserve-unknown-fields: true
                    pod:
                      description: The JSON Pointer to the pod's spec.
                      type: string
                    metadata:
                      description: The JSON Pointer to the pods' metadata.
                      type: string
                    labels:
                      description: Labels that the operator gives the pods. {name} is the object's, and {entry} that of the entry at *.
                      type: object
                      additionalProperties:
                        type: string
                    times:
                      description: The JSON Pointer to a factor on the replicas.
                      type: string
                    when:
                      description: The component exists only if this JSON Pointer leads to a value.
                      type: string
                    member:
                      description: The kind of member that describes these pods.
                      type: string
                    inherit:
                      description: The part of the owner that gives a member's missing fields.
                      type: string
                    equals:
                      description: The value that the field at when must have.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
              divisible:
                description: Whether its replicas may be shared among targets.
                type: boolean
              stateful:
                description: Whether it has data, and so is not moved unless it is annotated as movable.
                type: boolean
              ready:
                description: How to tell that it is ready.
                type: object
                properties:
                  condition:
                    description: The type of the condition that is True when the object is ready.
                    type: string
              followers:
                description: Objects that it names, and that go with it.
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      description: The kind of object.
                      type: string
                    name:
                      description: The JSON Pointer to its name.
                      type: string
                    group:
                      description: The API group.
                      type: string
                  required:
                  - kind
                  - name
              members:
                description: Objects that are placed with this one, as one.
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      description: The kind of object.
                      type: string
                    group:
                      description: The API group.
                      type: string
                    label:
                      description: The label that holds the owner's name.
                      type: string
                    name:
                      description: The JSON Pointer to its name.
                      type: string
                  required:
                  - kind
            required:
            - group
            - kind
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservations.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: Reservation
    plural: reservations
    singular: reservation
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Held
      type: string
      jsonPath: .status.held
    - name: Warm
      type: string
      jsonPath: .status.warm
    - name: Claimed
      type: string
      jsonPath: .status.claimed
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: At risk
      type: string
      jsonPath: .status.conditions[?(@.type=="AtRisk")].status
    - name: Window
      type: string
      jsonPath: .status.next
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Capacity that is held, and kept warm, for work that has not arrived.
        properties:
          spec:
            type: object
            properties:
              mode:
                description: Headroom keeps units free, Booking keeps units in all, and Nodes keeps nodes.
                type: string
                enum:
                - Booking
                - Headroom
                - Nodes
              count:
                description: How many units, or nodes.
                type: integer
                minimum: 0
                maximum: 2147483647
              per:
                description: A label of targets. The count is held for each of its values.
                type: string
              unit:
                description: What one reserved unit is.
                type: object
                properties:
                  requests:
                    description: Amounts of resources.
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                  components:
                    description: The sets of like pods.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        template:
                          description: The pod template.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        replicas:
                          description: How many.
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                      required:
                      - name
                      - template
                  workloads:
                    description: Workloads among the inputs whose pods the unit mirrors.
                    type: array
                    items:
                      type: object
                      properties:
                        apiVersion:
                          description: The API group and version. Only the group is compared.
                          type: string
                        kind:
                          description: The kind of object.
                          type: string
                        namespace:
                          description: The namespace.
                          type: string
                        name:
                          description: The name.
                          type: string
                        labelSelector:
                          description: Selects objects by their labels.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be there.
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              description: Requirements that must all hold.
                              type: array
                              items:
                                type: object
                                properties:
                                  key:
                                    description: The label's or taint's key.
                                    type: string
                                  operator:
                                    description: How the value is compared.
                                    type: string
                                    enum:
                                    - DoesNotExist
                                    - Exists
                                    - Gt
                                    - In
                                    - Lt
                                    - NotIn
                                  values:
                                    description: The values.
                                    type: array
                                    items:
                                      type: string
                                required:
                                - key
                                - operator
              nodeSelector:
                description: Labels that the reserved nodes must have.
                type: object
                additionalProperties:
                  type: string
              tolerations:
                description: The taints that are no obstacle.
                type: array
                items:
                  type: object
                  properties:
                    key:
                      description: The label's or taint's key.
                      type: string
                    operator:
                      description: How the value is compared.
                      type: string
                      enum:
                      - ""
                      - Equal
                      - Exists
                      - Gt
                      - Lt
                    value:
                      description: The value.
                      type: string
                    effect:
                      description: What the taint does.
                      type: string
                      enum:
                      - ""
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    tolerationSeconds:
                      description: Ignored for targets.
                      type: integer
              schedulerName:
                description: The scheduler that places the reserved pods.
                type: string
              prePull:
                description: Images to have on the warm nodes.
                type: array
                items:
                  type: string
              targets:
                description: Which clusters or shards.
                type: object
                properties:
                  names:
                    description: Targets, by name.
                    type: array
                    items:
                      type: string
                    minItems: 1
                  selector:
                    description: Targets, by their labels.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's or taint's key.
                              type: string
                            operator:
                              description: How the value is compared.
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - Gt
                              - In
                              - Lt
                              - NotIn
                            values:
                              description: The values.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                  exclude:
                    description: Targets to leave out, by name.
                    type: array
                    items:
                      type: string
                  tolerations:
                    description: The taints that are no obstacle.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's or taint's key.
                          type: string
                        operator:
                          description: How the value is compared.
                          type: string
                          enum:
                          - ""
                          - Equal
                          - Exists
                          - Gt
                          - Lt
                        value:
                          description: The value.
                          type: string
                        effect:
                          description: What the taint does.
                          type: string
                          enum:
                          - ""
                          - NoExecute
                          - NoSchedule
                          - PreferNoSchedule
                        tolerationSeconds:
                          description: Ignored for targets.
                          type: integer
                  max:
                    description: The most targets that one workload may use.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
              divide:
                description: How replicas are shared among targets.
                type: string
                enum:
                - Capacity
                - Duplicate
                - Pack
                - Scored
                - Single
                - Weighted
              preferences:
                description: Weights, bounds and tiers. The first entry that matches a target applies.
                type: array
                items:
                  type: object
                  properties:
                    names:
                      description: Targets, by name.
                      type: array
                      items:
                        type: string
                      minItems: 1
                    selector:
                      description: Targets, by their labels.
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be there.
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's or taint's key.
                                type: string
                              operator:
                                description: How the value is compared.
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                description: The values.
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    exclude:
                      description: Targets to leave out, by name.
                      type: array
                      items:
                        type: string
                    weight:
                      description: Its share, relative to the others.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    min:
                      description: The fewest replicas on each of these targets.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    max:
                      description: The most replicas on each of these targets.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    tier:
                      description: Lower tiers fill first and empty last.
                      type: integer
                      minimum: -2147483647
                      maximum: 2147483647
              spread:
                description: Keeps the replicas level over the values of a label of targets.
                type: array
                items:
                  type: object
                  properties:
                    topologyKey:
                      description: The label whose values are the domains.
                      type: string
                    maxSkew:
                      description: The greatest difference between two domains. Default, 1.
                      type: integer
                      minimum: 1
                      maximum: 2147483647
                    whenUnsatisfiable:
                      description: Whether the skew is a wish or a limit.
                      type: string
                      enum:
                      - DoNotSchedule
                      - ScheduleAnyway
              priority:
                description: The higher gets scarce room first.
                type: integer
                minimum: -2147483647
                maximum: 2147483647
              windows:
                description: When the capacity is needed. Left out, always.
                type: array
                items:
                  type: object
                  properties:
                    start:
                      description: When the window starts.
                      type: string
                    end:
                      description: When the window ends. That moment is outside it.
                      type: string
                    cron:
                      description: When each window starts, as a cron expression.
                      type: string
                    duration:
                      description: How long each window lasts.
                      type: string
                    calendar:
                      description: An iCalendar feed, by address or as configmap:NAME/KEY. In a file, also a path from that file.
                      type: string
                    urlSecretRef:
                      description: A Secret whose key url holds the feed's address.
                      type: object
                      properties:
                        name:
                          description: The name.
                          type: string
                        key:
                          description: The Secret's key. Default, url.
                          type: string
                        namespace:
                          description: The namespace.
                          type: string
                      required:
                      - name
                    timeZone:
                      description: An IANA or Windows time zone, such as Europe/Berlin.
                      type: string
                    match:
                      description: A regular expression that an event's title must fit.
                      type: string
                    count:
                      description: How many units, or nodes.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    maxCount:
                      description: The most that one event may book.
                      type: integer
                      minimum: 0
                      maximum: 2147483647
              leadTime:
                description: How long before a window its nodes are warmed. Default, 30m, or longer if nodes were seen to be slow.
                type: string
              claimants:
                description: Who may use the reserved room.
                type: object
                properties:
                  podSelector:
                    description: Bound pods that count as claims.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's or taint's key.
                              type: string
                            operator:
                              description: How the value is compared.
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - Gt
                              - In
                              - Lt
                              - NotIn
                            values:
                              description: The values.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                  podNamespaces:
                    description: The namespaces in which podSelector looks. Default, its own.
                    type: array
                    items:
                      type: string
                  namespaces:
                    description: Other namespaces that may claim.
                    type: array
                    items:
                      type: string
                  namespaceSelector:
                    description: Other namespaces that may claim, by their labels.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's or taint's key.
                              type: string
                            operator:
                              description: How the value is compared.
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - Gt
                              - In
                              - Lt
                              - NotIn
                            values:
                              description: The values.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
            required:
            - mode
            - count
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grants.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: Grant
    plural: grants
    singular: grant
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Namespaces
      type: string
      jsonPath: .spec.namespaces
    - name: Allow
      type: string
      jsonPath: .spec.allow
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: What the users of some namespaces of the hub may do.
        properties:
          spec:
            type: object
            properties:
              namespaces:
                description: The namespaces in which policies and reservations then act.
                type: array
                items:
                  type: string
              targets:
                description: Which clusters or shards.
                type: object
                properties:
                  names:
                    description: Targets, by name.
                    type: array
                    items:
                      type: string
                    minItems: 1
                  selector:
                    description: Targets, by their labels.
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be there.
                        type: object
                        additionalProperties:
                          type: string
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's or taint's key.
                              type: string
                            operator:
                              description: How the value is compared.
                              type: string
                              enum:
                              - DoesNotExist
                              - Exists
                              - Gt
                              - In
                              - Lt
                              - NotIn
                            values:
                              description: The values.
                              type: array
                              items:
                                type: string
                          required:
                          - key
                          - operator
                  exclude:
                    description: Targets to leave out, by name.
                    type: array
                    items:
                      type: string
              allow:
                description: Rights beyond those of ordinary workloads.
                type: array
                items:
                  type: string
                  enum:
                  - ClaimantNamespaces
                  - ExistingNamespaces
                  - OtherKinds
                  - Priorities
                  - Privileged
                  - RBAC
                  - Tolerations
              reservations:
                description: The most that each namespace may reserve. Left out, there is no limit.
                type: object
                properties:
                  requests:
                    description: Amounts of resources.
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                  nodes:
                    description: The most nodes that its Nodes reservations may hold.
                    type: integer
                    minimum: 0
                    maximum: 2147483647
            required:
            - namespaces
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetquotas.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: FleetQuota
    plural: fleetquotas
    singular: fleetquota
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Usage
      type: string
      jsonPath: .status.usage
    - name: Waiting
      type: string
      jsonPath: .status.waiting
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: What some namespaces may request, summed over the whole fleet.
        properties:
          spec:
            type: object
            properties:
              namespaces:
                description: The namespaces that it covers. A namespace may be in only one FleetQuota.
                type: array
                items:
                  type: string
              namespaceSelector:
                description: Covers namespaces by their labels, too.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be there.
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Requirements that must all hold.
                    type: array
                    items:
                      type: object
                      properties:
                        key:
                          description: The label's or taint's key.
                          type: string
                        operator:
                          description: How the value is compared.
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - Gt
                          - In
                          - Lt
                          - NotIn
                        values:
                          description: The values.
                          type: array
                          items:
                            type: string
                      required:
                      - key
                      - operator
              guaranteed:
                description: Requests that are placed before any borrowed work, and for which preemptible borrowers are evicted.
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              limit:
                description: The most that may be requested. Default, what is guaranteed. What lies between is borrowed.
                type: object
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
              weight:
                description: Its part of what can be borrowed, beside other FleetQuotas.
                type: number
                minimum: 0
                maximum: 1000000
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: Bundle
    plural: bundles
    singular: bundle
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Objects
      type: string
      jsonPath: .status.objects
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Part of
      type: string
      jsonPath: .spec.partOf
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Manifests of one namespace, which the hub holds as inert data. `moorage bundle` prints it.
        properties:
          spec:
            type: object
            properties:
              manifests:
                description: The objects. Policies select them as if they stood on the hub. None may be a Secret.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              digest:
                description: Tells which parts belong to one version of the bundle.
                type: string
              parts:
                description: How many further bundles, named NAME.part-1 and so on, hold the rest.
                type: integer
                minimum: 0
                maximum: 2147483647
              secretParts:
                description: How many Secrets, named NAME.secrets-1 and so on, hold its Secrets.
                type: integer
                minimum: 0
                maximum: 2147483647
              partOf:
                description: The bundle of which this is only a part.
                type: string
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterbundles.moorage.dev
spec:
  group: moorage.dev
  scope: Cluster
  names:
    kind: ClusterBundle
    plural: clusterbundles
    singular: clusterbundle
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Objects
      type: string
      jsonPath: .status.objects
    - name: Accepted
      type: string
      jsonPath: .status.conditions[?(@.type=="Accepted")].status
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Part of
      type: string
      jsonPath: .spec.partOf
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Manifests of any scope, which the hub holds as inert data. It is for administrators.
        properties:
          spec:
            type: object
            properties:
              manifests:
                description: The objects. Policies select them as if they stood on the hub. None may be a Secret.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              digest:
                description: Tells which parts belong to one version of the bundle.
                type: string
              parts:
                description: How many further bundles, named NAME.part-1 and so on, hold the rest.
                type: integer
                minimum: 0
                maximum: 2147483647
              secretParts:
                description: How many Secrets, named NAME.secrets-1 and so on, hold its Secrets.
                type: integer
                minimum: 0
                maximum: 2147483647
              partOf:
                description: The bundle of which this is only a part.
                type: string
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placements.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: Placement
    plural: placements
    singular: placement
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
    - name: Ready
      type: string
      jsonPath: .status.ready
    - name: Targets
      type: string
      jsonPath: .status.where
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The record of where one workload or reservation is. Moorage writes it.
        properties:
          spec:
            type: object
            properties:
              workload:
                description: The object that this records.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targets:
                description: Which clusters or shards.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              retiring:
                description: Copies on their way out.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              policy:
                description: The policy that placed it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              release:
                description: The release with whose other workloads it was placed as one.
                type: string
              formerTargets:
                description: Names under which its clusters were known before they were renamed.
                type: array
                items:
                  type: string
              autoscaled:
                description: Whether an autoscaler has set its count, and no person has since.
                type: boolean
              finished:
                description: Whether the Job has ended.
                type: boolean
              unplaced:
                description: Replicas that found no room.
                type: integer
                minimum: 0
                maximum: 2147483647
              stranded:
                description: Replicas that should move and cannot.
                type: integer
                minimum: 0
                maximum: 2147483647
              awaiting:
                description: The targets that must be ready before anything retires.
                type: array
                items:
                  type: string
              started:
                description: The targets on which the Job was created.
                type: array
                items:
                  type: string
              awaitsRelease:
                description: Whether the retiring copies hold data, and so stay until they are released.
                type: boolean
              removed:
                description: Set to true to remove the copies of an orphan.
                type: boolean
              reserved:
                description: Whether reserved pods stand on its targets.
                type: boolean
              tenant:
                description: The Tenant, if it was placed on request.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              calendar:
                description: What the reservation's calendars last booked.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              rebalance:
                description: Asks for the workload to be divided anew, moving at most this many replicas.
                type: integer
                minimum: 0
                maximum: 2147483647
              rollout:
                description: Its revisions, and how far their rollout has come.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              stablePods:
                description: What its pods asked for before the rollout that is under way.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              failover:
                description: Where it is unhealthy, and which clusters it has left for that.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              preemption:
                description: Where it has made way for other work.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              queuedAt:
                description: Since when it has waited, if its manifest has no creation time.
                type: string
            required:
            - workload
            - targets
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutapprovals.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: RolloutApproval
    plural: rolloutapprovals
    singular: rolloutapproval
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Placement
      type: string
      jsonPath: .spec.placement
    - name: Stage
      type: string
      jsonPath: .spec.stage
    - name: User
      type: string
      jsonPath: .spec.user
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Lets a rollout go on to one stage. `moorage rollout approve` makes it, and the controller deletes it.
        properties:
          spec:
            type: object
            properties:
              placement:
                description: The name of the workload's Placement.
                type: string
              rolloutId:
                description: The Placement's spec.rollout.id. If another rollout has begun since, nothing is done.
                type: string
              stage:
                description: The stage's name.
                type: string
              user:
                description: Who asks. The hub accepts only the name by which it knows the sender.
                type: string
            required:
            - placement
            - rolloutId
            - stage
            - user
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutrequests.moorage.dev
spec:
  group: moorage.dev
  scope: Namespaced
  names:
    kind: RolloutRequest
    plural: rolloutrequests
    singular: rolloutrequest
    categories:
    - moorage
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Placement
      type: string
      jsonPath: .spec.placement
    - name: Action
      type: string
      jsonPath: .spec.action
    - name: User
      type: string
      jsonPath: .spec.user
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Pauses, resumes, retries or undoes a rollout. `moorage rollout` makes it, and the controller deletes it.
        properties:
          spec:
            type: object
            properties:
              placement:
                description: The name of the workload's Placement.
                type: string
              action:
                description: What to do.
                type: string
                enum:
                - Pause
                - Resume
                - Retry
                - Undo
              user:
                description: Who asks. The hub accepts only the name by which it knows the sender.
                type: string
              rolloutId:
                description: The Placement's spec.rollout.id. If another rollout has begun since, nothing is done.
                type: string
              toRevision:
                description: For Undo, the revision's number. Default, the last good one.
                type: integer
                minimum: 1
                maximum: 2147483647
            required:
            - placement
            - action
            - user
          status:
            type: object
            description: What the controller makes of it.
            properties:
              conditions:
                type: array
                description: What is true of it, and since when.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  properties:
                    type:
                      type: string
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
