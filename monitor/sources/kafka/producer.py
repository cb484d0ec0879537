"""Writes records, for `monitor send` and the demo."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from kafka import KafkaAdminClient, KafkaProducer
from kafka.errors import KafkaConfigurationError, KafkaError

from monitor.base.errors import InputError, RunError
from monitor.sources.kafka.client import Causes, client_options
from monitor.sources.kafka.settings import KafkaSettings


class Producer:
    def __init__(self, settings: KafkaSettings) -> None:
        self._causes = Causes(settings)
        self._unconfirmed: list[tuple[str, Any]] = []
        options = client_options(
            settings,
            KafkaProducer.DEFAULT_CONFIG,
            bootstrap_timeout_ms=10_000,
            max_block_ms=10_000,
            linger_ms=20,
            batch_size=2**18,
            compression_type="lz4",
            kafka_client=self._causes.client,
        )
        with self._explained("the topics"):
            self._producer = KafkaProducer(**options)

    def send(
        self,
        topic: str,
        value: bytes,
        key: bytes | None = None,
        headers: list[tuple[str, bytes]] | None = None,
        timestamp_ms: int | None = None,
    ) -> None:
        with self._explained(f"topic {topic}"):
            sent = self._producer.send(topic, value, key, headers, timestamp_ms=timestamp_ms)
        self._unconfirmed.append((topic, sent))

    def flush(self) -> None:
        """Wait until Kafka has everything that was sent."""
        with self._explained("the topics"):
            self._producer.flush()
        for topic, sent in self._unconfirmed:
            if sent.failed():
                with self._explained(f"topic {topic}"):
                    raise sent.exception
        self._unconfirmed.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if not failure:
                self.flush()
        finally:
            self._producer.close(timeout=1)

    @contextlib.contextmanager
    def _explained(self, target: str) -> Iterator[None]:
        try:
            yield
        except KafkaConfigurationError as error:
            raise InputError(f"kafka.options: {error}") from None
        except KafkaError as error:
            raise RunError(
                f"Cannot write to {target}: {self._causes.explain(error)}. "
                "Check that Kafka is running and that the topics exist."
            ) from None


@contextlib.contextmanager
def scratch_topics(settings: KafkaSettings, names: list[str]) -> Iterator[None]:
    """Topics that exist only inside the block."""
    causes = Causes(settings)
    try:
        options = client_options(settings, KafkaAdminClient.DEFAULT_CONFIG, bootstrap_timeout_ms=10_000)
        admin = KafkaAdminClient(**options, kafka_client=causes.client)
        admin.create_topics(names, wait_for_metadata=True)
    except KafkaError as error:
        raise RunError(f"Cannot make the topics {', '.join(names)}: {causes.explain(error)}") from None
    try:
        yield
    finally:
        with contextlib.suppress(KafkaError), contextlib.closing(admin):
            admin.delete_topics(names)
