"""Kafka as a source. Only the modules that talk to a broker import its client, which is slow to load."""
