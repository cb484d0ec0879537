# Made-up loans. The test set has labels, and production has none. From 5 March its cases are harder.
models:
  loans:
    task: binary
    predictions: loans.predictions
    fields: {label: null}
    label_wait: 1h
    reference: test.reference
    segments: [channel]
    checks:
      - {metric: roc_auc, min: 0.85, view: nowcast}
