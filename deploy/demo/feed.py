"""The model of `monitor demo`, without end. In every half hour, its sensors stick from minute 3 to 13."""

import time
from contextlib import closing
from pathlib import Path

from kafka import KafkaAdminClient

from monitor.config import load_config
from monitor.sources.kafka.producer import Producer
from monitor.tools.demo import Service

config = load_config(Path("monitor.yaml"))
[model] = config.models.values()
topics = {"predictions": model.predictions[0].topic, "labels": model.labels[0].topic}

with closing(KafkaAdminClient(bootstrap_servers=list(config.kafka.bootstrap_servers))) as admin:
    if missing := set(topics.values()) - set(admin.list_topics()):
        admin.create_topics(list(missing), wait_for_metadata=True)

with Producer(config.kafka) as producer:
    service, started = Service(producer, topics), time.monotonic()
    while True:
        service.broken = 3 <= (time.monotonic() - started) / 60 % 30 < 13
        service.sent = {role: [] for role in topics}  # the demo keeps them for a replay
        service.skip_ahead()
        service.serve(10)
