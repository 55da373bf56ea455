# A local collector and Jaeger. Run `docker compose up -d`, set OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318, and
# open http://127.0.0.1:16686. Jaeger keeps traces in memory, so they go when it stops.
name: truerun

# What the server and the workers share. A name with no value is passed on from your shell, if it is set there.
x-settings: &settings
  TRUERUN_TOKEN:
  TRUERUN_MODEL: ${TRUERUN_MODEL:-script/demo}
  TRUERUN_CONFIG_CONTENT:
  TRUERUN_SANDBOX:
  TRUERUN_QUEUE: redis://valkey:6379
  OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318

x-truerun: &truerun
  profiles: [service]
  build: .
  depends_on:
    valkey: { condition: service_healthy }
    collector: { condition: service_started }
  healthcheck:
    # The image has no curl.
    test: [CMD, node, -e, "fetch('http://127.0.0.1:4747/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 10s
    timeout: 5s
    start_period: 20s
  restart: unless-stopped
  # Longer than the default --drain of 10 minutes, so that runs end with a verdict of their own.
  stop_grace_period: 11m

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

  # `docker compose --profile service up` adds a server, two workers, Valkey and Prometheus. See docs/operations.md.
  server:
    <<: *truerun
    command: [serve, --host, 0.0.0.0]
    # It makes no model calls, so it gets no provider's key. Tenants' tokens and callback secrets go in server.env.
    environment: *settings
    env_file:
      - { path: server.env, required: false }
    # It only checks that a request's folder exists.
    volumes:
      - ${TRUERUN_ROOT:-.}:/workspace:ro
    ports:
      - 127.0.0.1:4747:4747

  worker:
    <<: *truerun
    command: [worker, --host, 0.0.0.0, --port, '4747']
    environment:
      <<: *settings
      ANTHROPIC_API_KEY:
      GOOGLE_GENERATIVE_AI_API_KEY:
      OPENAI_API_KEY:
    volumes:
      - ${TRUERUN_ROOT:-.}:/workspace
      - sessions:/data
    # Docker's defaults refuse the namespaces and the /proc that the sandbox needs. The worker gains no capability.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
      - no-new-privileges=true
    cap_drop: [ALL]
    deploy: { replicas: 2 }

  valkey:
    profiles: [service]
    image: valkey/valkey:9
    # A write that was confirmed and then forgotten could start a run twice.
    command: [valkey-server, --appendonly, 'yes', --appendfsync, always, --maxmemory-policy, noeviction]
    volumes:
      - queue:/data
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 2s
    restart: unless-stopped

  prometheus:
    profiles: [service]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./otel-collector/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./otel-collector/rules.yaml:/etc/prometheus/rules.yaml:ro
      - metrics:/prometheus
    secrets: [truerun_token]
    # It asks for no credentials either.
    ports:
      - 127.0.0.1:9090:9090
    healthcheck:
      test: wget --quiet --spider http://127.0.0.1:9090/-/ready
      interval: 10s
    restart: unless-stopped

secrets:
  truerun_token:
    environment: TRUERUN_TOKEN

volumes:
  metrics:
  queue:
  sessions:
