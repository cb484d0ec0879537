# Support tickets, routed to a team. Each class's probability has a column of its own.
models:
  routing:
    task: multiclass
    predictions: routing.predictions
    labels: routing.labels
    fields:
      scores: {billing: p_billing, delivery: p_delivery, returns: p_returns}
      label: team
    label_wait: 1h
    segments: [channel]
