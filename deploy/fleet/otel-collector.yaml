# A collector that passes profiles on to Pyroscope:
#
#   otelcol --config otel-collector.yaml --feature-gates=service.profilesSupport
receivers:
  otlp:
    protocols:
      http:
        endpoint: 127.0.0.1:4318

exporters:
  otlp_http:
    endpoint: https://pyroscope.example.com
    # With a queue, the collector accepts a window before it has passed it on, and can then lose it.
    # Without one, a failure reaches the node, where the window is safe on the disk.
    sending_queue:
      enabled: false
    retry_on_failure:
      enabled: false

service:
  pipelines:
    profiles:
      receivers: [otlp]
      exporters: [otlp_http]
