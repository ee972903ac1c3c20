name: reprise

x-reprise: &reprise
  image: reprise:local
  build: {context: .., dockerfile: local/Dockerfile}
  pull_policy: build
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  keys:
    <<: *reprise
    image: reprise-keys:local
    command: [keys, /keys, --host, "nats,reprise,localhost,127.0.0.1"]
    volumes: ["keys:/keys"]

  nats:
    image: nats:2.15.3-alpine
    command: [nats-server, --config, nats.conf, --store_dir, /data, --addr, 0.0.0.0, --port, "4222"]
    working_dir: /keys
    volumes: ["keys:/keys:ro", "nats:/data"]
    ports: ["127.0.0.1:4222:4222"]
    depends_on:
      keys: {condition: service_completed_successfully}
    restart: unless-stopped

  azurite:
    image: mcr.microsoft.com/azure-storage/azurite:3.37.0
    command: [azurite-blob, --blobHost, 0.0.0.0, --blobPort, "10000", --location, /data, --silent, --disableTelemetry, --skipApiVersionCheck]
    environment:
      AZURITE_ACCOUNTS: reprise:${AZURITE_KEY:-bG9jYWwgb25seQ==}
    volumes: ["azurite:/data"]
    ports: ["127.0.0.1:10000:10000"]
    restart: unless-stopped

  reprise:
    <<: *reprise
    command: [serve]
    environment:
      REPRISE_DATA: /var/lib/reprise
      REPRISE_NATS: tls://nats:4222
      REPRISE_NATS_KEY: /keys/account.seed
      REPRISE_CA: /keys/ca.pem
      REPRISE_LISTEN: 0.0.0.0:8470
      REPRISE_TLS_CERT: /keys/server.pem
      REPRISE_TLS_KEY: /keys/server.key
      REPRISE_WEBHOOK_KEY: /keys/webhook.key
      REPRISE_STORE: az://checkpoints
      AZURE_STORAGE_CONNECTION_STRING: DefaultEndpointsProtocol=http;AccountName=reprise;AccountKey=${AZURITE_KEY:-bG9jYWwgb25seQ==};BlobEndpoint=http://azurite:10000/reprise
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://collector:4318/v1/traces
      OTEL_METRICS_EXPORTER: prometheus
      OTEL_EXPORTER_PROMETHEUS_HOST: 0.0.0.0
      OTEL_EXPORTER_PROMETHEUS_PORT: "9464"
    volumes: ["keys:/keys:ro", "state:/var/lib/reprise"]
    ports: ["127.0.0.1:8470:8470", "127.0.0.1:9464:9464"]
    depends_on: [nats, azurite, collector]
    # It exits if NATS is not listening yet.
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector:0.165.0
    command: [--config, /etc/otelcol/reprise.yaml]
    environment:
      LISTEN: 0.0.0.0:4318
      VIEWER: http://jaeger:4319
    volumes: ["./collector.yaml:/etc/otelcol/reprise.yaml:ro"]
    ports: ["127.0.0.1:4318:4318"]
    restart: unless-stopped

  jaeger:
    image: jaegertracing/all-in-one:1.75.0
    command: ["--collector.otlp.http.host-port=0.0.0.0:4319", "--query.http-server.host-port=0.0.0.0:16686", --memory.max-traces=20000]
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

volumes:
  keys:
  nats:
  azurite:
  state:
