kafka:
  bootstrap_servers: kafka:19092
state: /var/lib/monitor/state
listen: 0.0.0.0:9108
models:
  shuttle:
    task: binary
    predictions: shuttle.predictions
    labels: shuttle.labels
    label_wait: 10s
    grace: 30s
    windows: [1m, 5m]
    segments: [unit]
    features: [f1, f2, f3, f4, f6, f7, f9]
    checks:
      - {name: recall, metric: recall, min: 0.7, dimension: unit, window: 1m, min_labelled: 500, severity: critical}
