# Visits, grouped by behaviour. The silhouette needs only `features`; labels are optional.
models:
  visits:
    task: clustering
    predictions: visits.clusters
    labels: visits.survey
    n_features: 2
    label_wait: 1h
