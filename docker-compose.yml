# A local collector and Jaeger. Run `docker compose up -d`, set OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318, and
# open http://127.0.0.1:16686. Jaeger keeps traces in memory, so they go when it stops.
name: truerun

services:
  collector:
    image: otel/opentelemetry-collector:0.139.0
    command: [--config=/etc/otelcol/config.yaml]
    volumes:
      - ./otel-collector/config.yaml:/etc/otelcol/config.yaml:ro
    environment:
      COLLECTOR_VERBOSITY: ${COLLECTOR_VERBOSITY:-basic}
    # Neither service asks for credentials, so only this host may reach them.
    ports:
      - 127.0.0.1:4317:4317 # OTLP over gRPC
      - 127.0.0.1:4318:4318 # OTLP over HTTP
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports:
      - 127.0.0.1:16686:16686 # The UI and the query API
