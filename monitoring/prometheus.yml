# Scrapes tracerd. List your hosts under `targets`; a listener that is not on loopback needs TLS.
# Prometheus needs scope metrics: by its user on loopback, its certificate, or a token.
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tracerd
    # authorization:
    #   credentials_file: /etc/prometheus/tracerd.token
    # scheme: https
    # tls_config:
    #   ca_file: /etc/prometheus/ca.pem
    #   cert_file: /etc/prometheus/prometheus.pem
    #   key_file: /etc/prometheus/prometheus.key
    static_configs:
      - targets: ["127.0.0.1:9471"]
