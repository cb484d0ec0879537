kafka:
  bootstrap_servers: kafka:9092
# The password is PGPASSWORD, in the Secret called `monitor`.
state: postgresql://monitor@postgres:5432/monitor
listen: 0.0.0.0:9108
models:
  fraud:
    task: binary
    predictions: fraud.predictions
    labels: fraud.labels
    label_wait: 7d
