# Daily sales, forecast one to three days ahead. Some days' sales are restated two days later.
models:
  sales:
    task: regression
    predictions: sales.forecasts
    labels: sales.actuals
    ids: target
    fields:
      id: [store, day]
      ts: cutoff
      horizon: {from: cutoff, to: day, unit: 1d}
      prediction: p50
      quantiles: {0.1: p10, 0.5: p50, 0.9: p90}
      naive: naive
      label: sold
      label_ts: reported
    label_wait: 7d
    windows: [7d]
    segments: [horizon, store]
    checks:
      - {metric: relative_mae, max: 1}
