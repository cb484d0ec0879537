# Ratings of a chat assistant. There are no predictions: a rating carries its own segments.
models:
  assistant:
    task: feedback
    labels: assistant.ratings
    fields: {label: rating, user: customer}
    segments: [plan]
