# Topics of news articles. `scores` is a list in the order of `classes`.
models:
  topics:
    task: multilabel
    predictions: topics.predictions
    labels: topics.labels
    classes: [economy, politics, science, sport]
    threshold: 0.4
    label_wait: 1h
    segments: [language]
