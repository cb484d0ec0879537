"""Where events come from: files, Kafka, and the mapping from their records to events."""
