# Cars and people in camera frames. Boxes are given by their corners.
models:
  cameras:
    task: detection
    predictions: cameras.detections
    labels: cameras.annotations
    box_format: xyxy
    label_wait: 1h
    segments: [camera]
