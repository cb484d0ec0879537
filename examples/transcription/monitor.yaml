# Voice commands. The model writes no case or punctuation, so neither is held against it.
models:
  voice:
    task: transcription
    predictions: voice.heard
    labels: voice.corrected
    fields: {prediction: heard, label: said}
    normalize: true
    label_wait: 1h
    segments: [microphone]
