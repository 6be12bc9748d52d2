# Finds and scrapes the pods of tracerd's chart, for a Prometheus in the cluster that may list pods.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tracerd
    scheme: https
    tls_config:
      server_name: tracerd
      ca_file: ca.pem
      cert_file: prometheus.pem
      key_file: prometheus.key
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
        regex: tracerd;metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
