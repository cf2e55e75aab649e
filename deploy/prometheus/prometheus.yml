# Scrapes daemons on known hosts. /metrics needs no token, but the daemon must listen where Prometheus can reach it.
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: profilerd
    static_configs:
      - targets: ["127.0.0.1:7460"]
