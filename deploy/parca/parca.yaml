# Parca pulls CPU profiles from profilerd: `parca --config-path=parca.yaml`.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: profilerd
    # Each scrape lasts the whole interval, so only the moment between two is missed.
    scrape_interval: 10s
    scrape_timeout: 15s
    static_configs:
      - targets: ["127.0.0.1:7460"]
    authorization:
      credentials_file: /etc/parca/profilerd-token
    profiling_config:
      pprof_config:
        # process_cpu is on by default. The others exist only in Go programs.
        memory: {enabled: false}
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
    # Parca drops the labels of samples, so it cannot tell one process from another. To see one service apart, give
    # it a job of its own with a selector:
    #params: {unit: [nginx.service]}
