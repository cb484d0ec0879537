# An LLM feature under two prompts. A judge scores some of the responses; there is no true answer.
models:
  summaries:
    task: signals
    predictions: summaries.responses
    signals: {judge: higher, refused: lower, latency: lower, tokens: null, cost: lower}
    fields: {version: prompt}
    baselines: {version: v1}
    segments: [language]
    checks:
      - {metric: latency_p95, max: 6}
      - {metric: cost_mean, against: baseline, max_rise: 0.002}
