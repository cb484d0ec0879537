"""`monitor run`: Kafka in, Prometheus out."""
