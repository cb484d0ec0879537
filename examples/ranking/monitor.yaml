# Recommendations. Clicks come one by one and add up; a list with no click is a miss.
models:
  recommender:
    task: ranking
    predictions: shop.impressions
    labels: shop.clicks
    fields: {id: impression, label: item}
    label_wait: 10m
    default_label: []
    k: [5, 1]
    segments: [page]
