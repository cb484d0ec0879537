"""Requests to brokers, over kafka-python's connections."""

import contextlib
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from typing import Any

from kafka import KafkaConsumer
from kafka import errors as kafka_errors
from kafka.net import KafkaNetClient, NetworkSelector

from monitor.base.errors import InputError
from monitor.sources.kafka.client import Causes, Manager, Unavailable, client_options
from monitor.sources.kafka.settings import KafkaSettings

PATIENCE = 5  # seconds for any request but a fetch

_ABOUT_TOPIC = (
    kafka_errors.UnknownTopicOrPartitionError,
    kafka_errors.LeaderNotAvailableError,
    kafka_errors.TopicAuthorizationFailedError,
)


class Connection:
    """One socket to each broker, made when it is needed. A broker answers each socket's requests in order."""

    def __init__(self, settings: KafkaSettings, causes: Causes) -> None:
        self.causes = causes
        self.options = client_options(
            settings,
            KafkaConsumer.DEFAULT_CONFIG,
            enable_auto_commit=False,
            auto_offset_reset="none",
            bootstrap_timeout_ms=PATIENCE * 1000,
            fetch_max_wait_ms=50,
            fetch_max_bytes=16 * 2**20,
            kafka_client=self._make_client,
        ) | {"group_id": None}
        self._manager: Any = None
        self._client: Any = None
        self._consumer: Any = None
        self._known: set[str] = set()  # the topics that the client's requests name

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        """The consumer that owns the sockets. Any failure inside closes them, and raises `Unavailable`."""
        try:
            self._consumer = self._consumer or self._connect()
            yield self._consumer
        except InputError:
            raise
        except Exception as error:
            problem = self.causes.explain(error)
            self.close()
            raise Unavailable(problem) from None

    def metadata(self, topics: Collection[str]) -> Any:
        """The cluster as it is now."""
        cluster = self._manager.cluster
        new = set(topics) - self._known
        for topic in new:
            cluster.add_topic(topic)
        self._update(cluster, topics)
        if not all(map(cluster.partitions_for_topic, new)):
            self._update(cluster, topics)  # that may have answered a request that was already on its way
        self._known |= new
        return cluster

    def _update(self, cluster: Any, topics: Collection[str]) -> None:
        answered = threading.Event()
        update = cluster.request_update()
        update.add_both(lambda _: answered.set())
        if not (answered.wait(PATIENCE) or update.is_done):
            raise kafka_errors.KafkaTimeoutError(f"no answer in {PATIENCE} s")
        # With a single topic, its absence is reported as a failure of the whole request.
        if update.failed() and not (len(topics) == 1 and isinstance(update.exception, _ABOUT_TOPIC)):
            raise update.exception
        self.causes.forget()

    def send(self, broker: int, request: Any, timeout_ms: int | None = None) -> Future[Any]:
        answer: Future[Any] = Future()
        if self._manager.cluster.broker_metadata(broker) is None:
            self.metadata(())
        sent = self._manager.call_soon(self._manager.send, request, broker, timeout_ms)
        sent.add_callback(answer.set_result).add_errback(answer.set_exception)
        return answer

    def close(self) -> None:
        if self._consumer:
            self._consumer.close(autocommit=False, timeout_ms=1000)
        elif self._client:
            self._client.close()
        self._manager = self._client = self._consumer = None
        self._known = set()

    def _connect(self) -> Any:
        try:
            return KafkaConsumer(**self.options)
        except (kafka_errors.KafkaConfigurationError, TypeError, ValueError) as error:
            self.close()
            raise InputError(f"kafka.options: {error}") from None

    def _make_client(self, **options: Any) -> Any:
        network = NetworkSelector(**options)
        self._manager = Manager(network, self.causes, options)
        # The option of this name does not get here by itself, and a misspelt topic would be created.
        self._manager.cluster.config["allow_auto_create_topics"] = False
        self._client = KafkaNetClient(network, self._manager)
        return self._client
