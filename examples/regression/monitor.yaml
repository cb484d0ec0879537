# Delivery times in minutes. The label comes with the delivery.
models:
  eta:
    task: regression
    predictions: eta.predictions
    labels: eta.deliveries
    fields: {id: order, prediction: eta, label: minutes, label_ts: delivered_at}
    label_wait: 2h
    segments: [vehicle]
    features: [vehicle]
    checks:
      - {metric: mae, max: 8}
