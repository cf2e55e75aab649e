# Limits to merge into Pyroscope's configuration, or into its overrides for one tenant. The sizes are for 1,000 nodes.
limits:
  # By default a window that is over an hour old is refused. This matches the nodes' retention.
  reject_older_than: 168h
  # Counted before compression. Leave room for the nodes to catch up after an outage.
  ingestion_rate_mb: 192
  ingestion_burst_size_mb: 384
  # There is a series for each node and program, or pod.
  max_global_series_per_tenant: 200000
analytics:
  reporting_enabled: false
