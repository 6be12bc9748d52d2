apiVersion: v2
name: tracerd
description: Tracing, profiling and counters for every node, by pod
kubeVersion: ">=1.25.0-0"
# scripts/package sets both.
version: 0.0.0
appVersion: 0.0.0
