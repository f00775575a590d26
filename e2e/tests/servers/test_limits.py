"""What a client can make a server hold. Each server runs under a cap on memory, which kills it if it is passed."""

import json
import resource
import ssl
import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import pytest

from harness.implementations import Gantry
from harness.local import LocalCluster
from harness.messages import numbered
from harness.remoting import Code, Connection, frame, request
from harness.servers import Broker, Server
from harness.waiting import wait_for

MIB = 1 << 20
# It counts memory that is only reserved too, such as a buffer for the length that a frame announces.
CAP = 512 * MIB
TOPIC = "T"
HELD_PULL = {"consumerGroup": "g", "topic": TOPIC, "queueId": 1, "queueOffset": 0, "maxMsgNums": 32, "sysFlag": 6}
HELD_PULL["suspendTimeoutMillis"] = 60_000

Open = Callable[..., Connection]


@pytest.fixture
def cluster(request, tmp_path):
    """A name server and a broker, with any settings that the test is parametrized with."""
    with LocalCluster(Gantry(), tmp_path, shared=getattr(request, "param", {})) as cluster:
        for server in cluster.add_master("broker-a"), *cluster.name_servers:
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (CAP, CAP))
        cluster.create_topic(queues=2, name=TOPIC)
        yield cluster


@pytest.fixture
def broker(cluster):
    return cluster.masters["broker-a"]


@pytest.fixture(params=["broker", "namesrv"])
def server(request, cluster, broker):
    return broker if request.param == "broker" else cluster.name_servers[0]


@pytest.fixture
def opened() -> Iterator[Open]:
    """Opens connections that last until the test ends."""
    _, descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    with ExitStack() as connections:
        yield lambda *args: connections.enter_context(Connection(*args))


def metric(server: Server, name: str) -> float:
    return server.metric(("gantry_" if isinstance(server, Broker) else "gantry_namesrv_") + name)


def dismissed(server: Server, reason: str) -> float:
    return metric(server, f'connections_dismissed_total{{reason="{reason}"}}')


def connections(server: Server) -> float:
    return metric(server, "client_connections" if isinstance(server, Broker) else "connections")


def probe(connection: Connection, server: Server) -> bool:
    code = Code.GET_MAX_OFFSET if isinstance(server, Broker) else Code.GET_ROUTEINFO_BY_TOPIC
    return connection.call(code, topic=TOPIC, queueId=0).ok


def send(broker: Broker, body: bytes, queue: int = 0, tag: str = "a") -> bool:
    return broker.call(Code.SEND_MESSAGE_V2, body, b=TOPIC, e=queue, i=f"TAGS\x01{tag}\x02").ok


def heartbeat(client_id: str, groups: list[str], expressions: list[str]) -> bytes:
    subscriptions = [{"topic": f"{TOPIC}{n or ''}", "subString": text} for n, text in enumerate(expressions)]
    consumers = [{"groupName": group, "messageModel": 0, "subscriptionDataSet": subscriptions} for group in groups]
    return json.dumps({"clientID": client_id, "consumerDataSet": consumers}).encode()


def test_500_connections_that_announce_16_mb_and_stall_cost_under_100_mib(server, opened, record_property):
    before = server.process.resident_bytes()

    for _ in range(500):
        opened(server.port).socket.sendall(struct.pack(">II", 16_000_000, 100) + bytes(1000))
    wait_for("all of them to be served", lambda: connections(server) >= 500)

    assert probe(opened(server.port), server)
    cost = server.process.peak_resident_bytes() - before
    record_property(f"500 stalled frames, {type(server).__name__}", f"{cost / MIB:.1f} MiB")
    assert cost < 100 * MIB
    assert dismissed(server, "memory") == 0


def test_10_000_idle_connections_and_a_consumer_that_never_reads_stay_under_256_mib(
    broker, opened, connect, record_property
):
    for _ in range(8):
        assert send(broker, bytes(MIB))
    idle = [opened(broker.port) for _ in range(10_000)]
    for connection in idle:
        assert probe(connection, broker)
    deaf = opened(broker.port)
    deaf.socket.settimeout(2)
    with suppress(TimeoutError):  # The broker stops reading, and TCP holds the rest back.
        deaf.socket.sendall(request(Code.PULL_MESSAGE, **{**HELD_PULL, "queueId": 0}) * 100_000)

    client, messages = connect("go"), numbered("served", 100)
    client.producer().send(TOPIC, messages)
    client.consumer(TOPIC).receive(messages)

    assert connections(broker) > 10_000
    assert probe(idle[0], broker)
    peak = broker.process.peak_resident_bytes()
    record_property("10,000 idle connections and a deaf consumer, peak resident", f"{peak / MIB:.1f} MiB")
    assert peak < 256 * MIB


@pytest.mark.parametrize("cluster", [{"maxBufferedBytes": 64 * MIB}], indirect=True, ids=["64-MiB"])
def test_half_sent_frames_share_one_limit_and_the_stalled_give_way(server, broker, opened):
    bystander = opened(server.port)
    assert probe(bystander, server)

    for _ in range(100):  # 700 MiB in all, which is more than the cap.
        with suppress(ConnectionError):
            opened(server.port).socket.sendall(struct.pack(">II", 16_000_000, 100) + bytes(7 * MIB))

    wait_for("the limit to hold", lambda: metric(server, "buffered_bytes") <= 64 * MIB)
    assert dismissed(server, "memory") >= 80
    assert probe(bystander, server)
    assert send(broker, bytes(4 * MIB))


@pytest.mark.parametrize("cluster", [{"maxBufferedBytes": 64 * MIB}], indirect=True, ids=["64-MiB"])
@pytest.mark.parametrize("held", [False, True], ids=["at-once", "woken-together"])
def test_consumers_that_never_read_share_the_same_limit(broker, opened, held):
    assert held or send(broker, bytes(4 * MIB))

    for _ in range(150):
        opened(broker.port).socket.sendall(request(Code.PULL_MESSAGE, **{**HELD_PULL, "queueId": 0}) * 10)
    if held:
        wait_for("all of them to be served", lambda: connections(broker) >= 150)
        assert send(broker, bytes(4 * MIB))

    wait_for("the deaf to be dismissed", lambda: dismissed(broker, "memory") >= 100)
    assert len(broker.call(Code.PULL_MESSAGE, **{**HELD_PULL, "queueId": 0}).body) > 4 * MIB


@pytest.mark.parametrize("cluster", [{"maxConnections": 20}], indirect=True, ids=["20"])
def test_a_connection_past_the_limit_is_reset_at_once_and_the_others_go_on(server, opened):
    admitted = []
    with suppress(ConnectionError):
        for _ in range(21):
            connection = opened(server.port)
            assert probe(connection, server)
            admitted.append(connection)

    assert 15 <= len(admitted) <= 20  # The cluster's own take a few.
    assert all(probe(connection, server) for connection in admitted)
    assert dismissed(server, "connections") >= 1
    admitted.pop().socket.close()
    wait_for("its place to be free", lambda: connections(server) < 20)
    assert probe(opened(server.port), server)


def test_clients_cannot_take_the_descriptors_that_the_store_needs(broker, opened):
    broker.process.stop()
    broker.configure(mappedFileSizeCommitLog=MIB)
    broker.start(["prlimit", "--nofile=1024"])
    producer = opened(broker.port)
    assert probe(producer, broker)

    for _ in range(1100):
        with suppress(ConnectionError):
            assert probe(opened(broker.port), broker)

    assert 635 <= connections(broker) <= 640  # The start's own may have held a place.
    for _ in range(100):  # More segments than the store keeps open.
        assert producer.call(Code.SEND_MESSAGE_V2, bytes(MIB), b=TOPIC, e=0).ok


def test_a_pull_past_the_limit_of_held_ones_is_refused(broker, opened, record_property):
    before, connection = broker.process.resident_bytes(), opened(broker.port)

    connection.socket.sendall(request(Code.PULL_MESSAGE, **HELD_PULL) * 40_000)

    refusal = connection.reply()
    assert (refusal.code, "limit of 64 MiB for held pulls" in refusal.remark) == (14, True)
    cost = broker.process.peak_resident_bytes() - before
    record_property("a connection with all the held pulls that it may have", f"{cost / MIB:.1f} MiB")
    assert cost < 96 * MIB
    assert send(broker, b"served")


def test_held_pulls_do_not_keep_the_messages_that_their_filter_dropped(broker, opened):
    connection = opened(broker.port)
    connection.socket.sendall(request(Code.PULL_MESSAGE, **HELD_PULL, expressionType="SQL92", subscription="a=1") * 300)
    assert probe(connection, broker)

    assert send(broker, bytes(2 * MIB), queue=1)
    assert probe(connection, broker)
    assert broker.call(Code.SEND_MESSAGE_V2, b"wanted", b=TOPIC, e=1, i="a\x011\x02").ok

    assert all(b"wanted" in connection.reply().body for _ in range(300))
    assert broker.process.peak_resident_bytes() < 256 * MIB


def test_memberships_and_filters_past_the_limit_are_refused_and_leave_with_their_connection(broker, opened):
    connection, widest = opened(broker.port), "||".join(["a"] * 21_000)

    with Connection(broker.port) as filters:
        assert filters.call(Code.HEART_BEAT, heartbeat("c", ["f"], [widest] * 30)).ok
        assert filters.call(Code.HEART_BEAT, heartbeat("c", ["g"], [widest] * 30)).ok
        verdicts = [filters.call(Code.PULL_MESSAGE, **{**HELD_PULL, "sysFlag": 4}, subscription=widest)]
    replies = (connection.call(Code.HEART_BEAT, heartbeat("c", [f"g{n}"], ["*"] * 20_000)) for n in range(10))
    verdicts.append(next(reply for reply in replies if not reply.ok))

    assert [(reply.code, "limit of 64 MiB" in reply.remark) for reply in verdicts] == [(14, True)] * 2
    connection.socket.close()
    wait_for("their memory to be freed", lambda: metric(broker, "buffered_bytes") == 0)


def test_what_is_too_long_or_too_deep_is_refused_with_the_reason(broker, opened):
    connection, pull = opened(broker.port), {**HELD_PULL, "sysFlag": 4}
    deep_body = b'{"clientID":"c","later":' + b"[" * 100_000
    deep_number = b'{"clientID":"c","consumerDataSet":[{"messageModel":' + b"[" * 100_000

    for reply, code, reason in [
        (connection.call(Code.HEART_BEAT, deep_body), 29, "nesting"),
        (connection.call(Code.HEART_BEAT, deep_number), 29, "nesting"),
        (connection.call(Code.HEART_BEAT, b" " * (2 * MIB + 1)), 29, "the limit is 2097152"),
        (connection.call(Code.HEART_BEAT, heartbeat("c" * 1025, [], [])), 29, "at most 1024 bytes"),
        (connection.call(Code.PULL_MESSAGE, **pull, subscription="a" * 65_537), 23, "the limit is 65536"),
        (connection.call(Code.PULL_MESSAGE, **pull, expressionType="SQL92", subscription="(" * 9999), 23, "deep"),
        (connection.call(Code.PULL_MESSAGE, **{**pull, "consumerGroup": "g" * 121}), 29, "1 to 120"),
        (connection.call(Code.SEND_MESSAGE_V2, b"x", b="t" * 128, c="TBW102", d=1, e=0), 29, "1 to 127"),
        (connection.call(Code.SEND_MESSAGE_V2, bytes(4 * MIB + 1), b=TOPIC, e=0), 13, "maxMessageSize"),
    ]:
        assert (reply.code, reason in reply.remark) == (code, True), reply

    assert broker.stored(TOPIC, 2) == 0


def test_a_header_that_is_too_long_or_too_deep_closes_its_connection(server, opened):
    for data in struct.pack(">II", MIB, 256 * 1024 + 1), frame(b'{"code":30,"later":' + b"[" * 200_000 + b"}"):
        connection = opened(server.port)
        connection.socket.sendall(data)
        assert connection.closed_by_peer()

    assert probe(opened(server.port), server)


def test_stalled_handshakes_probes_and_members_hold_up_nobody_and_are_closed(broker, opened):
    handshakes = [opened(broker.port) for _ in range(200)]
    probes = [opened(broker.port + 2) for _ in range(200)]
    members = [opened(broker.port + 1) for _ in range(200)]
    for connection in handshakes:
        connection.socket.sendall(b"\x16\x03\x01\x02\x00")
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE

    assert probe(opened(broker.port, unverified), broker)  # By the certificate that it made for itself.
    assert dismissed(broker, "plain") == 0

    assert all(connection.closed_by_peer() for connection in handshakes + probes + members[:-64])
    wait_for("each to be counted", lambda: dismissed(broker, "handshake") == 200)
