"""A name server or a broker, run as a process on loopback."""

import json
import ssl
from collections.abc import Sequence
from pathlib import Path

from harness.exposition import Scrape, fetch
from harness.implementations import Implementation, Role, Settings
from harness.messages import Queue
from harness.ports import LOOPBACK, free_port
from harness.process import Process
from harness.remoting import Code, Connection, Credentials, Reply
from harness.waiting import wait_for


class Server:
    """Keeps its port and its files from one `start` to the next."""

    process: Process

    def __init__(self, implementation: Implementation, role: Role, folder: Path, settings: Settings, text: str = ""):
        self.port = free_port()
        self.address = f"{LOOPBACK}:{self.port}"
        self.metrics_port = self.port + 2
        self._log = folder / "server.log"
        authority = settings.get("tls.client.trustCertPath")
        self.tls = ssl.create_default_context(cafile=str(authority)) if authority else None
        admin = json.loads(str(settings.get("initAuthenticationUser", "null")))
        self.admin = Credentials(admin["username"], admin["password"]) if admin else None

        own = implementation.settings(role, self.port)
        settings = {"bindAddress": LOOPBACK, "listenPort": self.port, **own, **settings}
        folder.mkdir(parents=True)
        self._file = folder / f"{role}.conf"
        self._file.write_text(text)
        self.configure(**settings)
        self._command = [*implementation.command(role, folder), "-c", str(self._file)]

    def configure(self, **settings: object) -> None:
        """Adds settings, which replace earlier ones from the next start."""
        with self._file.open("a") as file:
            file.writelines(f"{key}={value}\n" for key, value in settings.items())

    def start(self, wrapper: Sequence[str]) -> None:
        """`wrapper` precedes the command, as `taskset` does."""
        self.process = Process([*wrapper, *self._command], self._log)
        try:
            self.process.wait_until(f"{self.address} to answer", self._answers)
        except BaseException:
            self.process.kill()
            raise

    def call(self, code: Code, body: bytes = b"", /, **fields: object) -> Reply:
        with Connection(self.port, self.tls, self.admin) as connection:
            return connection.call(code, body, **fields)

    def log(self) -> str:
        return self._log.read_text()

    def scrape(self) -> Scrape:
        return Scrape.parse(fetch(self.metrics_port, "/metrics"))

    def metric(self, selector: str) -> float:
        return self.scrape().value(selector)

    def _answers(self) -> bool:
        try:
            self.call(Code.GET_STANDING)  # A refusal is an answer too. Most requests would wait for a master.
        except ConnectionError:
            return False
        return True


class NameServer(Server):
    def __init__(self, implementation: Implementation, folder: Path, settings: Settings) -> None:
        super().__init__(implementation, "namesrv", folder, settings)

    def brokers(self) -> set[str]:
        """The addresses of all registered brokers."""
        groups = self.call(Code.GET_BROKER_CLUSTER_INFO).json()["brokerAddrTable"].values()
        return {address for group in groups for address in group["brokerAddrs"].values()}

    def write_queues(self, topic: str) -> dict[str, int]:
        """How many queues the route of a topic offers, by broker name."""
        reply = self.call(Code.GET_ROUTEINFO_BY_TOPIC, topic=topic)
        return {data["brokerName"]: data["writeQueueNums"] for data in reply.json()["queueDatas"]} if reply.ok else {}


class Broker(Server):
    def __init__(self, implementation: Implementation, folder: Path, settings: Settings, text: str = "") -> None:
        self.store = Path(str(settings.get("storePathRootDir", folder / "store")))
        local = {"brokerIP1": LOOPBACK, "storePathRootDir": self.store}
        super().__init__(implementation, "broker", folder, {**local, **settings}, text)

    def create_topic(self, topic: str, queues: int, **fields: object) -> None:
        reply = self.call(
            Code.UPDATE_AND_CREATE_TOPIC,
            topic=topic,
            defaultTopic="TBW102",
            readQueueNums=queues,
            writeQueueNums=queues,
            perm=6,
            topicFilterType="SINGLE_TAG",
            order="false",
            **fields,
        )
        assert reply.ok, reply

    def stored(self, topic: str, queues: int) -> int:
        """How many messages of a topic this broker can show."""
        return self._sum_offsets(Code.GET_MAX_OFFSET, queues, topic=topic)

    def wait_until_stored(self, topic: str, queues: int, count: int) -> None:
        """A slave, and Apache's master too, may show a message some time after its send has succeeded."""
        self.process.wait_until(f"{count} messages in {topic}", lambda: self.stored(topic, queues) == count)

    def consumed(self, group: str, topic: str, queues: int) -> int:
        """How many messages of a topic the group has committed."""
        return self._sum_offsets(Code.QUERY_CONSUMER_OFFSET, queues, topic=topic, consumerGroup=group)

    def grants_lock(self, group: str, topic: str, queue: Queue) -> bool:
        """Asks for a queue's lock, as a member of the group that has not been seen before."""
        wanted = {"topic": topic, "brokerName": queue.broker, "queueId": queue.id}
        body = json.dumps({"consumerGroup": group, "clientId": "rival", "mqSet": [wanted]})

        def answer() -> Reply | None:
            """A commit that is slow is refused."""
            reply = self.call(Code.LOCK_BATCH_MQ, body.encode())
            return reply if reply.ok else None

        return bool(wait_for("an answer about the lock", answer).json()["lockOKMQSet"])

    def _sum_offsets(self, code: Code, queues: int, **fields: object) -> int:
        replies = (self.call(code, queueId=queue, **fields) for queue in range(queues))
        return sum(int(reply.fields["offset"]) for reply in replies if reply.ok)
