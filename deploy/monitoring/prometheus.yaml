# For the Compose stack, where a service's name resolves to every worker.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: rerank-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 8000, refresh_interval: 5s}
  - job_name: rerank-server
    dns_sd_configs:
      - {names: [server], type: A, port: 8000, refresh_interval: 5s}
