# For a Prometheus on the Compose stack's host: prometheus --config.file=prometheus.yaml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: rota
    static_configs:
      # The scheduler and the queue-watcher. With compose.replicated.yaml, add 127.0.0.1:9642.
      - targets: ["127.0.0.1:9640", "127.0.0.1:9641"]
