# Scrapes the DaemonSet, from a Prometheus in the cluster that may list and watch pods in its namespace.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: profilerd
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [profilerd]
        selectors:
          - role: pod
            label: app.kubernetes.io/name=profilerd
    relabel_configs:
      # A node's series go on across rollouts.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
