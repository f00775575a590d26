"""What volumes go through: they fill up, grow, and outlive their cluster."""

import json

import pytest

from harness.driver import ClientError
from harness.kubernetes import CommandError
from harness.messages import Message, bodies, numbered
from harness.nodes import Node
from harness.sized_volumes import SizedVolumes
from harness.waiting import until_accepted, wait_for

from .conftest import start_shop

GROUP = "statefulset/shop-broker-a"


def test_full_volumes_grow_although_the_operator_is_killed_half_way(kubernetes, release, records, connect):
    with kubernetes.namespace("gantry-e2e-full", records) as namespace, SizedVolumes.offered(namespace) as volumes:
        for ordinal, mebibytes in enumerate((32, 32, 96)):
            volumes.provide(f"data-shop-broker-a-{ordinal}", Node(f"node-{ordinal + 1}"), mebibytes)
        storage = {"size": "32Mi", "storageClassName": volumes.class_name}
        cluster = start_shop(namespace, {"nameServer": {"replicas": 1}, "broker": {"masters": 1, "storage": storage}})
        cluster.gantry("topic", "create", "bulk")
        pods, producer = cluster.broker_uids(), connect("java5", cluster).producer()
        assert cluster.condition("StoragePressure")["status"] == "False"

        # The command-line tool does not compress.
        with pytest.raises(CommandError, match="full"):
            cluster.gantry("send", "bulk", stdin=("x" * (1 << 16) + "\n") * 600)
        with pytest.raises(ClientError, match="full"):
            producer.send("bulk", numbered("small", 5000))
        cluster.poke()
        cluster.wait_for_reason("StoragePressure", "Full")

        grow_while_the_operator_dies(cluster, release, "96Mi")
        assert "is to grow to 96Mi" in cluster.wait_for_reason("Progressing", "Resizing")
        assert volumes.requests() == ["96Mi", "96Mi"]
        volumes.resize()
        until_accepted("sends to resume", lambda: producer.send("bulk", [Message("after")]), ClientError)
        cluster.wait_until_ready()
        wait_for("the pressure to ease", lambda: cluster.condition("StoragePressure")["reason"] != "Full", every_s=0.5)

        cluster.patch({"broker": {"slavesPerMaster": 2}})
        assert len(cluster.wait_until_ready()["groups"][0]["inSync"]) == 3
        assert volumes.requests() == ["96Mi"] * 3
        assert pods.items() < cluster.broker_uids().items()
        with pytest.raises(CommandError, match=r"storage\.size cannot be lowered"):
            cluster.patch({"broker": {"storage": {"size": "64Mi"}}})

        namespace.kubectl("patch", f"storageclass/{volumes.class_name}", "--patch", "allowVolumeExpansion: false")
        cluster.patch({"broker": {"storage": {"size": "128Mi"}}})
        assert "set allowVolumeExpansion" in cluster.wait_for_reason("Degraded", "ResizeRefused")


def grow_while_the_operator_dies(cluster, release, size):
    """It dies at the worst moment: the old StatefulSet has gone, and there is no new one yet."""
    namespace = cluster.namespace

    def set_finalizers(*names):
        namespace.kubectl("patch", GROUP, "--type=merge", "--patch", json.dumps({"metadata": {"finalizers": names}}))

    def only_the_test_holds_it():
        metadata = namespace.get(GROUP)["metadata"]
        return "deletionTimestamp" in metadata and metadata["finalizers"] == ["gantry.dev/test"]

    set_finalizers("gantry.dev/test")
    cluster.patch({"broker": {"storage": {"size": size}}})
    wait_for("the operator to delete the StatefulSet", only_the_test_holds_it, every_s=0.3)
    (leader,) = release.leaders()
    operator = release.namespace.get(f"pod/{leader}")
    Node.of(operator).signal(operator, "SIGSTOP")
    try:
        set_finalizers()
        assert not namespace.get("statefulsets")["items"]
    finally:
        Node.of(operator).signal(operator, "SIGKILL")
    namespace.kubectl("wait", GROUP, "--for=create", "--timeout=2m")


def test_a_cluster_that_is_deleted_and_applied_again_goes_on_where_it_was(kubernetes, release, records, connect):
    spec = {"nameServer": {"replicas": 1}, "broker": {"masters": 1}}
    with kubernetes.namespace("gantry-e2e-again", records) as namespace:

        def retained():
            found = namespace.get("pvc,leases,secrets", "--selector=!app.kubernetes.io/instance")["items"]
            return {f"{each['kind']}/{each['metadata']['name']}": each["metadata"]["uid"] for each in found}

        def delete():
            namespace.kubectl("delete", "rocketcluster/shop")
            wait_for("the pods to go", lambda: not namespace.get("pods,statefulsets")["items"], every_s=0.5)

        cluster, messages = start_shop(namespace, spec), numbered("order", 1000)
        cluster.gantry("topic", "create", "orders", "--queues", "1")
        client, before = connect("java5", cluster), retained()
        with client.producer() as producer:
            producer.send("orders", messages, mode="batch")
        consumed = cluster.gantry("consume", "orders", "--group", "billing", "--count", "400").split()
        assert consumed == bodies(messages[:400])

        delete()
        assert {"PersistentVolumeClaim/data-shop-broker-a-1", "Lease/shop-broker-a", "Secret/shop-admin"} < set(before)
        cluster = start_shop(namespace, spec)

        assert retained() == before
        # The client still has the credentials from before, and for up to 30 s the name server's old address.
        consumer = until_accepted("a consumer", lambda: client.consumer("orders", "billing"), ClientError)
        assert sorted(bodies(consumer.receive(messages[400:]))) == bodies(messages[400:])

        cluster.patch({"broker": {"storage": {"whenDeleted": "Delete"}}})
        cluster.wait_until_ready()
        delete()
        wait_for("what was retained to go", lambda: not retained(), every_s=0.5)
