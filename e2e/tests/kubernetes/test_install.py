"""The documented ways onto Kubernetes. The `release` fixture has run the first half of the README's quick start."""

from harness import paths
from harness.clients import Client
from harness.declared import Declared, secret_entries
from harness.manual import replaced, scripts
from harness.messages import Message
from harness.names import unique
from harness.remoting import Credentials


def test_the_quick_start_yields_a_secret_with_which_an_application_works(kubernetes, release, records, pod_driver):
    _, declare = scripts("README.md", "On Kubernetes")
    with kubernetes.namespace("gantry-e2e-quick-start", records) as namespace:
        kubernetes.shell(declare, paths.ROOT, ["--namespace", namespace.name])

        secret = secret_entries(namespace, "app")
        credentials, hello = Credentials(secret["ACCESS_KEY"], secret["SECRET_KEY"]), [Message("hello")]
        with Client(pod_driver("java5"), [secret["NAMESRV_ADDR"]], credentials=credentials) as client:
            client.producer().send("orders", hello)
            client.consumer("orders", "billing").receive(hello)


def test_the_commands_in_a_pod_send_and_consume(kubernetes, twin):
    (script,) = scripts("docs/kubernetes.md", "Install")
    _, in_a_pod = script.split("\n\n")
    twin.wait_until_ready()

    done = kubernetes.shell(
        replaced(in_a_pod, "orders", unique("topic")), paths.ROOT, ["--namespace", twin.namespace.name]
    )

    assert done.stdout.splitlines()[-1] == "hello"


def test_install_yaml_runs_the_operator_and_its_removal_keeps_the_clusters(release, twin, tmp_path):
    name = "gantry-e2e-without-helm"
    manifests = paths.released("install.yaml").read_text()
    (tmp_path / "install.yaml").write_text(replaced(manifests, "gantry-system", name))
    install, remove = scripts("docs/install.md", "Without Helm")
    kubernetes = release.namespace.kubernetes

    release.uninstall()
    try:
        kubernetes.shell(replaced(install, "gantry-system", name), tmp_path)
        topic = Declared(twin.namespace, "RocketTopic", "without-helm", deletionPolicy="Delete")
        topic.wait()
        topic.delete()
    finally:
        kubernetes.shell(remove, tmp_path)
        left = release.namespace.get("deployments,serviceaccounts", f"--namespace={name}")["items"]
        release.namespace.kubectl("delete", "namespace", name, "--wait=false")
        release.install()

    assert [each["metadata"]["name"] for each in left] == ["default"]
    assert "deletionTimestamp" not in twin.namespace.get("rocketcluster/shop")["metadata"]
