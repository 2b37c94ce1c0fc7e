"""A Kafka broker and a Debezium connector, run from the jars that jars.txt lists."""

import json
import secrets
import signal
import socket
import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import psutil
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from sqlalchemy import make_url

from graph_etl.local.cache import cache_folder, locked
from graph_etl.local.jars import Jar, fetch
from graph_etl.local.process import JAVA
from graph_etl.local.programs import install
from graph_etl.model.kafka import Kafka
from graph_etl.sources.kafka.client import Topic
from graph_etl_tests.processes import started, wait_for
from graph_etl_tests.servers import HOST, QUICK_JAVA, free_port

SECONDS = 120


@dataclass
class Broker:
    """`servers` asks for nothing. `secure_servers` wants TLS, signed by `certificate`, and SASL as the user `etl`."""

    servers: str
    secure_servers: str
    certificate: str
    password: str
    pid: int

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.servers})

    @cached_property
    def producer(self):
        return self.new_producer({})

    def new_producer(self, options):
        return Producer({"bootstrap.servers": self.servers, "retry.backoff.ms": 10} | options)

    def topic(self, partitions=1, name=None):
        """Make a topic, and give its name."""
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions)])[name].result(SECONDS)
        wait_for(lambda: not self.admin.list_topics(name, SECONDS).topics[name].error)
        return name

    def send(self, topic, *messages, producer=None, **options):
        """Send pairs of a key and a value. Each is text, bytes, None, or else sent as JSON."""
        producer = self.producer if producer is None else producer
        for message in messages:
            key, value = (part if isinstance(part, str | bytes | None) else json.dumps(part) for part in message)
            producer.produce(topic, value, key, **options)
        assert not producer.flush(SECONDS)

    def count(self, topic):
        """How many offsets a topic has had."""
        found = Topic(Kafka(servers=self.servers, topic=topic)).extent()
        return sum(offsets.stop for offsets in found.offsets.values())

    def expire(self, topic, offset, partition=0):
        """Remove the messages before an offset, as retention does."""
        for removal in self.admin.delete_records([TopicPartition(topic, partition, offset)]).values():
            removal.result(SECONDS)


@contextmanager
def kafka_broker(folder, *, is_kept=False, flags=QUICK_JAVA):
    """Run a broker in a folder. One that `is_kept` stays up, and the next call finds it."""
    record = folder / "broker.json"
    broker = Broker(**json.loads(record.read_text())) if record.exists() else None
    if not broker or not psutil.pid_exists(broker.pid):
        broker = _start(folder / uuid.uuid4().hex[:8], flags)
        record.write_text(json.dumps(asdict(broker)))
    try:
        yield broker
    finally:
        if not is_kept:
            psutil.Process(broker.pid).send_signal(signal.SIGKILL)


@contextmanager
def debezium(broker, folder, url, prefix):
    """Run Debezium on a PostgreSQL database, with its default settings. Topics are called PREFIX.public.TABLE."""
    url, converter = make_url(url), "org.apache.kafka.connect.json.JsonConverter"
    worker = {
        "bootstrap.servers": broker.servers,
        "key.converter": converter,
        "value.converter": converter,
        "offset.storage.file.filename": folder / "offsets",
        "listeners": f"http://{HOST}:{free_port()}",
        "plugin.discovery": "service_load",
    }
    connector = {
        "name": prefix,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": url.host,
        "database.port": url.port,
        "database.user": url.username,
        "database.password": url.password,
        "database.dbname": url.database,
        "plugin.name": "pgoutput",
        "slot.name": prefix,
        "topic.prefix": prefix,
        "poll.interval.ms": 50,
    }
    files = _properties(folder / "worker.properties", worker), _properties(folder / "connector.properties", connector)
    command = [*_java(QUICK_JAVA), "org.apache.kafka.connect.cli.ConnectStandalone", *files]
    with started(command, folder / "debezium.log") as process:
        yield process


def _start(folder, flags):
    folder.mkdir(parents=True)
    plain, secure, controller = (f"{HOST}:{free_port()}" for _ in range(3))
    password, store, certificate = secrets.token_hex(12), folder / "keys.p12", folder / "certificate.pem"
    keytool = [install(JAVA) / "lib/jvm/bin/keytool", "-keystore", store, "-storepass", password, "-alias", "broker"]
    _run([*keytool, "-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", f"san=ip:{HOST}"])
    _run([*keytool, "-exportcert", "-rfc", "-file", certificate])
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_etl="{password}";'
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": folder / "data",
        "listeners": f"PLAINTEXT://{plain},SASL_SSL://{secure},CONTROLLER://{controller}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.bootstrap.servers": controller,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
        "ssl.keystore.type": "PKCS12",
        "ssl.keystore.location": store,
        "ssl.keystore.password": password,
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "transaction.state.log.num.partitions": 1,
        "log.retention.ms": -1,  # Tests send messages with old timestamps.
        "log.cleaner.dedupe.buffer.size": 2**21,
    }
    file, log = _properties(folder / "server.properties", settings), folder / "server.log"
    _run(
        [
            *_java(QUICK_JAVA),
            "kafka.tools.StorageTool",
            "format",
            "--standalone",
            "-t",
            "graph-etl-test-clusterA",
            "-c",
            file,
        ]
    )
    with log.open("wb") as output:
        command = [*_java(flags), "kafka.Kafka", file]
        server = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        wait_for(lambda: server.poll() is not None or _is_ready(plain))
        assert server.poll() is None, log.read_text()
    except BaseException:
        server.kill()
        raise
    return Broker(plain, secure, str(certificate), password, server.pid)


def _is_ready(servers):
    """The broker accepts connections only once it can serve them."""
    host, _, port = servers.partition(":")
    with socket.socket() as probe:
        return not probe.connect_ex((host, int(port)))


def _java(flags):
    lines = (Path(__file__).parent / "jars.txt").read_text().splitlines()
    jars = [Jar(coordinates, int(size), sha256) for coordinates, size, sha256 in map(str.split, lines)]
    with locked(folder := cache_folder() / "kafka"):
        fetch(jars, folder, "Kafka and Debezium")
    class_path = ":".join(str(folder / jar.filename) for jar in jars)
    return [install(JAVA) / "lib/jvm/bin/java", "-Xmx512m", *" ".join(flags).split(), "-cp", class_path]


def _properties(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return path


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS)
    assert not done.returncode, done.stdout + done.stderr
