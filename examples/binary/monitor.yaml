# Payments. Only fraud is reported, so a payment with no chargeback after the wait was honest.
models:
  fraud:
    task: binary
    predictions: fraud.predictions
    labels: fraud.chargebacks
    fields: {id: payment, score: output.p, label: {value: 1}}
    label_wait: 1h
    default_label: 0
    segments: [country, {field: amount, edges: [50]}]
    features: [{field: amount, edges: [10, 20, 50, 100]}, country]
    costs: {fn: 100, fp: 5}
