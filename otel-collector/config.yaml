# OTLP in, Jaeger out. The defaults suit docker-compose.yml; outside a container, set the three addresses, for example
# COLLECTOR_HTTP=127.0.0.1:4318, so that the collector does not listen on every interface.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC:-0.0.0.0:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP:-0.0.0.0:4318}

processors:
  # First in each pipeline, so that senders are told to retry before memory runs out.
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
    spike_limit_mib: 128
  batch:
    timeout: 200ms

exporters:
  otlp/jaeger:
    endpoint: ${env:JAEGER_GRPC:-jaeger:4317}
    tls:
      insecure: true
    # Jaeger accepts 4 MiB in one gRPC message, which a few dozen spans with captured content can fill.
    sending_queue:
      batch:
        sizer: bytes
        min_size: 0
        max_size: 3000000
        flush_timeout: 200ms
  # Jaeger stores only traces. Metrics and logs are counted in the collector's log, or printed in full with
  # COLLECTOR_VERBOSITY=detailed. Put your own backend's exporter here.
  debug:
    verbosity: ${env:COLLECTOR_VERBOSITY:-basic}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp/jaeger]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [debug]
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [debug]
  telemetry:
    # The collector's own metrics would take port 8888, which Jaeger also wants when both run on one host.
    metrics:
      level: none
