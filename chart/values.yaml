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
# A second scheduler for this cluster, named moorage-dense, that fills node after node.
denseScheduler:
  enabled: false
  image: ""   # default: kube-scheduler of the cluster's version
