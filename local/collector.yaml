receivers:
  otlp:
    protocols:
      http:
        endpoint: ${env:LISTEN}

exporters:
  otlp_http:
    endpoint: ${env:VIEWER}

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [otlp_http]
