# The service, a Chroma server for what it learns, and Jaeger for its traces: docs/deployment.md.
name: scout-guard

x-image: &image
  build:
    context: .
    args:
      EXTRAS: serve,judge,otel,chroma
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  guard:
    <<: *image
    ports: ["127.0.0.1:8080:8080"]
    environment:
      SCOUT_GUARD_API_KEY: ${SCOUT_GUARD_API_KEY:?set a key for the service}
      SCOUT_GUARD_STORE: http://chroma:8000
      SCOUT_GUARD_JUDGE_MODEL: ${SCOUT_GUARD_JUDGE_MODEL:-}
      SCOUT_GUARD_JUDGE_BASE_URL: ${SCOUT_GUARD_JUDGE_BASE_URL:-}
      SCOUT_GUARD_JUDGE_API_KEY: ${SCOUT_GUARD_JUDGE_API_KEY:-}
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://jaeger:4318/v1/traces
    read_only: true
    tmpfs: [/tmp]
    stop_grace_period: 40s
    depends_on:
      chroma:
        condition: service_healthy
      jaeger:
        condition: service_started

  # From the same image, so that server and client have one version. It has no authentication, so
  # its port is not published.
  chroma:
    <<: *image
    entrypoint: [chroma]
    command: [run, --path, /data, --host, 0.0.0.0, --port, "8000"]
    init: true
    volumes: ["store:/data"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:8000/api/v2/heartbeat', timeout=5)
      interval: 5s
      start_period: 30s

  jaeger:
    image: cr.jaegertracing.io/jaegertracing/jaeger:2.15.0
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  store:
