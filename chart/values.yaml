# Build it from the Dockerfile, and push it where the hub can pull it.
image: moorage:0.1.0
replicas: 2
# For a second fleet on one hub, install a second release with another name here and shared: false.
fleet: default
shared: true
resources:
  requests: {cpu: 200m, memory: 384Mi}
# A kubernetes.io/tls Secret in moorage-system. With it, the controller serves HTTPS alone. It is read at the start.
tlsSecret: ""
# A Secret in moorage-system whose keys any Shard may name as files, and send to any URL. A Shard's own secretRef is safer.
shardCredentialsSecret: ""
extraArgs: []
# As in a pod, such as [{name: registry}] and [{name: HTTPS_PROXY, value: "http://proxy:3128"}].
imagePullSecrets: []
env: []
serviceAccount:
  annotations: {}
# Each is a name and the fields of a Reservation's spec. They go into the namespace moorage-reservations.
#   - {name: floor, mode: Nodes, count: 3, nodeSelector: {pool: user}}
reservations: []
# Calendar files by name. A window names one as configmap:calendars/NAME.
calendars: {}
# Further hosts that calendars may be fetched from. Those of the addresses in reservations are allowed already.
calendarHosts: []
# The Prometheus servers that the checks of rollouts may ask, as HOST or HOST:PORT.
checkHosts: []
# A second scheduler for this cluster, named moorage-dense, that fills node after node.
denseScheduler:
  enabled: false
  image: ""   # default: kube-scheduler of the cluster's version
