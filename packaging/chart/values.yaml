image:
  # Where you have pushed the image. The default is its name when it is imported on a node.
  repository: localhost/tracerd
  # The chart's version, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with tls.crt and tls.key for every daemon, and ca.crt, which must have signed callers'.
tlsSecret: tracerd-tls

# Who may call, by the name in their certificate. Scope host can read kernel memory on every node.
identities:
  - {name: prometheus, scope: metrics}

# The port of tracerctl --host. With hostPort, it is open at each node's own address too.
port: 9470
hostPort: false
hostNetwork: false
# "[::]" in a cluster with IPv6.
listenAddress: 0.0.0.0

metrics:
  port: 9471
  # For the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}
    # A Secret like tlsSecret, with Prometheus's certificate.
    tlsSecret: tracerd-prometheus-tls
    # A name in the daemons' certificate.
    serverName: tracerd

# More of tracerd.toml: keys, and then tables other than [remote] and [http].
config: |
  [[sessions]]
  name = "workloads"
  publish = true
  by = ["unit", "container", "pod"]
  sources = [{ usage.interval = "10s" }]

# Linux 5.10 also needs SYS_RESOURCE.
extraCapabilities: []
# Mounts the node's /etc/passwd and /etc/group, for the names of users. Some nodes have neither.
userNames: true
# Where on the node saved recordings are kept.
stateDirectory: /var/lib/tracerd

resources:
  requests: {cpu: 10m, memory: 64Mi}
priorityClassName: ""
podAnnotations: {}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{operator: Exists}]
