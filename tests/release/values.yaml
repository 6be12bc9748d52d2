# The guest has no network plug-in.
hostNetwork: true
identities:
  - {name: ada, scope: host}
  - {name: prometheus, scope: metrics}
