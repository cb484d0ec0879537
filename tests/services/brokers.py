"""Two brokers with one interface: librdkafka's embedded one, and Apache Kafka."""

import json
import subprocess
import uuid
from pathlib import Path

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)

from tests.services import PATIENCE, Process, free_port

JARS = Path(__file__).parents[2] / ".cache" / "kafka"
USER, PASSWORD = "monitor", "correct-horse-battery"
SCOPE = "kafka"
_QUIET = {"log_level": 0}


class Broker:
    address: str
    settings: dict  # the `kafka` section of a configuration that reaches this broker

    def producer(self, **options):
        return Producer({"bootstrap.servers": self.address, **_QUIET, **options})

    def send(self, topic, records, *, partition=-1, compression="none", batch=10_000, **envelope):
        """Write each record, a dict as JSON and anything else as it is, and wait for the broker."""
        producer = self.producer(
            **{"compression.type": compression, "linger.ms": 20, "batch.num.messages": batch}
        )
        failures = []
        for record in records:
            value = json.dumps(record) if isinstance(record, dict) else record
            producer.produce(
                topic,
                value,
                partition=partition,
                on_delivery=lambda error, _: failures.append(error),
                **envelope,
            )
        assert producer.flush(PATIENCE) == 0
        assert not any(failures)

    def transactional(self, name):
        producer = self.producer(**{"transactional.id": name, "transaction.timeout.ms": 600_000})
        producer.init_transactions(PATIENCE)
        return producer


class EmbeddedBroker(Broker):
    """Starts at once. Its topics have four partitions of about 5 MiB, and it gets transactions wrong."""

    def __init__(self):
        self._host = Producer({"test.mock.num.brokers": 1, **_QUIET})
        [broker] = self._host.list_topics(timeout=PATIENCE).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.settings = {"bootstrap_servers": self.address, "options": {"api_version": [2, 3]}}

    def topic(self):
        name = f"topic-{uuid.uuid4().hex[:8]}"
        self._host.list_topics(name, timeout=PATIENCE)
        return name


class ApacheKafka(Broker, Process):
    """One node, with a listener for each security protocol, and one that clients reach by `proxy_port`.

    It is its own controller, unless it `joins` another node.
    """

    def __init__(self, folder, joins=None, number=1):
        folder.mkdir(exist_ok=True)
        Process.__init__(self, folder / "kafka.log")
        self.folder, self.number, self._joins = folder, number, joins
        names = ["PLAINTEXT", "SSL", "SASL_SSL", "PROXIED", *([] if joins else ["CONTROLLER"])]
        self.listeners = {name: f"127.0.0.1:{free_port()}" for name in names}
        self.proxy_port = free_port()
        self.address = self.listeners["PLAINTEXT"]
        self.settings = {"bootstrap_servers": self.address}
        self.certificate, self.key = certificate(folder, "broker")
        self._properties = self._configure()
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)]
        own = ["--no-initial-controllers"] if joins else ["--standalone", *users]
        storage = ["format", "-t", "bW9kZWwtcXVhbGl0eS1tbw", "-c", self._properties, *own]
        subprocess.run(self._java("kafka.tools.StorageTool", *storage), check=True, capture_output=True)

    def start(self):
        starts = self.log.count("Kafka Server started") if self.process else 0
        self.launch(self._java("kafka.Kafka", self._properties))
        self.wait_until(lambda: self.log.count("Kafka Server started") > starts)
        self._admin = AdminClient({"bootstrap.servers": self.address, **_QUIET})

    def topic(self, partitions=2, name=None, replicas=None, **config):
        """`replicas` are the nodes of every partition, its leader first. `config` has `_` for `.`."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        nodes = [[each.number for each in replicas or [self]]] * partitions
        new = NewTopic(name, partitions, replica_assignment=nodes, config=config)
        self._admin.create_topics([new])[name].result(PATIENCE)
        self.wait_until(lambda: self._partitions(name) == partitions)
        return name

    def described(self, topic):
        """Its first partition, with `leader` and `isrs`."""
        return self._admin.list_topics(topic, timeout=PATIENCE).topics[topic].partitions[0]

    def segments(self, topic):
        """The files of its first partition."""
        return sorted((self.folder / "data" / f"{topic}-0").glob("*.log"))

    def permit(self, topic, *operations):
        """From now on, clients with no login may do nothing else with the topic."""
        resource = ResourceType.TOPIC, topic, ResourcePatternType.LITERAL, "User:ANONYMOUS", "*"
        rules = [AclBinding(*resource, AclOperation[each], AclPermissionType.ALLOW) for each in operations]
        for made in self._admin.create_acls(rules).values():
            made.result(PATIENCE)
        wanted = AclBindingFilter(*resource, AclOperation[operations[-1]], AclPermissionType.ALLOW)
        self.wait_until(lambda: self._admin.describe_acls(wanted).result(PATIENCE))

    def add_partitions(self, topic, total):
        self._admin.create_partitions([NewPartitions(topic, total)])[topic].result(PATIENCE)
        self.wait_until(lambda: self._partitions(topic) == total)

    def delete_topic(self, topic):
        self._admin.delete_topics([topic])[topic].result(PATIENCE)
        self.wait_until(lambda: not self._partitions(topic))

    def delete_records(self, topic, partition, before):
        """What retention does."""
        [deletion] = self._admin.delete_records([TopicPartition(topic, partition, before)]).values()
        deletion.result(PATIENCE)

    def _partitions(self, topic):
        return len(self._admin.list_topics(topic, timeout=PATIENCE).topics[topic].partitions)

    def _java(self, *arguments):
        small = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dlog4j2.level=INFO"]
        return ["java", *small, "-cp", str(JARS / "*"), *map(str, arguments)]

    def _configure(self):
        keystore = self.folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        listeners = ",".join(f"{name}://{address}" for name, address in self.listeners.items())
        protocols = "PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
        login = "org.apache.kafka.common.security"
        scram = f"{login}.scram.ScramLoginModule required;"
        properties = {
            "process.roles": "broker" if self._joins else "broker,controller",
            "node.id": self.number,
            "broker.rack": f"rack-{self.number}",
            "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "log.cleaner.backoff.ms": 200,
            "controller.quorum.bootstrap.servers": (self._joins or self).listeners["CONTROLLER"],
            "controller.listener.names": "CONTROLLER",
            "listeners": listeners,
            "advertised.listeners": listeners.replace(
                self.listeners["PROXIED"], f"127.0.0.1:{self.proxy_port}"
            ),
            "listener.security.protocol.map": protocols,
            "log.dirs": self.folder / "data",
            "log.cleaner.dedupe.buffer.size": 2**21,
            "log.index.size.max.bytes": 2**16,
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "broker.heartbeat.interval.ms": 500,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                f'{login}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            ),
            "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            # It takes tokens with no signature, and checks their expiry and scope.
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
                f"{login}.oauthbearer.OAuthBearerLoginModule required "
                f'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="{SCOPE}";'
            ),
            # Without it, a session outlasts its token.
            "listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        }
        path = self.folder / "server.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        return path


def certificate(folder, name):
    """A self-signed certificate for the loopback address, and its key."""
    public, private = folder / f"{name}.crt", folder / f"{name}.key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-subj", f"/CN={name}", "-keyout", private, "-out", public],
        check=True,
        capture_output=True,
    )
    return public, private
