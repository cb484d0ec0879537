kafka:
  bootstrap_servers: kafka:9092
  # The variables of a Secret called `monitor` can be used here, as in:
  # sasl: {mechanism: SCRAM-SHA-512, username: monitor, password: "${KAFKA_PASSWORD}"}
state: /var/lib/monitor/state
listen: 0.0.0.0:9108
models:
  fraud:
    task: binary
    predictions: fraud.predictions
    labels: fraud.labels
    label_wait: 7d
