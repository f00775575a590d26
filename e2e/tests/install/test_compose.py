"""The compose file with no container engine: Compose resolves it, and each service runs inside the image's files."""

import json
import tarfile
from contextlib import ExitStack

import pytest

from harness import driver, paths, sdks
from harness.clients import Client
from harness.kubernetes import CommandError, run
from harness.messages import Message
from harness.process import Process
from harness.remoting import Credentials
from harness.waiting import until_accepted

# With all that has a meaning in YAML, JSON or a properties file.
ADMIN = Credentials("admin", r'a "secret": \n #=')

# Takes a root folder and a command. An engine, too, adds devices to the image's files.
ENTER = [
    *("unshare", "--mount", "sh", "-ec"),
    'mkdir -p "$0/dev"; mount --rbind /dev "$0/dev"; exec unshare --root="$0" "$@"',
]


def resolve(secret_key):
    compose = [paths.TOOLS / "docker-compose", "--file", paths.ROOT / "examples/compose/compose.yaml"]
    return json.loads(run("env", f"SECRET_KEY={secret_key}", *compose, "config", "--format=json").stdout)


class Image:
    """The broker's, unpacked into a folder."""

    def __init__(self, root):
        self.root, self.owners = root, {}
        with tarfile.open(paths.released("gantry-broker-*.tar")) as archive:
            (manifest,) = json.load(archive.extractfile("manifest.json"))
            self.names = manifest["RepoTags"]
            self.config = json.load(archive.extractfile(manifest["Config"]))["config"]
            for name in manifest["Layers"]:
                with tarfile.open(fileobj=archive.extractfile(name)) as layer:
                    for member in layer:
                        self.owners[f"/{member.name}"] = f"{member.uid}:{member.gid}"
                        if member.isfile():
                            self.write(member.name, layer.extractfile(member).read()).chmod(member.mode)

    def write(self, path, content):
        file = self.root / path.removeprefix("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        return file


@pytest.fixture(scope="module")
def project():
    return resolve(ADMIN.secret_key)


@pytest.fixture
def containers(project, network, tmp_path):
    """Starts both services, and waits for the health check. Gives the command that enters each."""
    entrances = {}
    with ExitStack() as running:

        def start(name):
            service, image = project["services"][name], Image(tmp_path / name)
            assert service["image"] in image.names
            for file in service["configs"]:
                image.write(file["target"], project["configs"][file["source"]]["content"].encode())
            variables = [f"{key}={value}" for key, value in service.get("environment", {}).items()]
            entrances[name] = [*network, "env", "--ignore-environment", *variables, *ENTER, image.root]
            command = [*entrances[name], *image.config["Entrypoint"], *service["command"]]
            running.callback(Process(command, tmp_path / f"{name}.log").stop)

        def check_health():
            return run(*entrances["broker"], *project["services"]["broker"]["healthcheck"]["test"][1:])

        assert project["services"]["broker"]["network_mode"] == "service:namesrv"
        start("namesrv")
        start("broker")
        until_accepted("the broker to be healthy", check_health, CommandError)
        yield entrances


def test_it_does_not_start_without_a_secret():
    with pytest.raises(CommandError, match=r"SECRET_KEY.*a secret of your own"):
        resolve("")


def test_stock_clients_of_both_protocols_pass_messages(containers, network, tmp_path):
    def start(client):
        command = [*network, "env", f"HOME={tmp_path}", *driver.command(client, paths.BUILT, tmp_path)]
        return driver.Driver(command, tmp_path / f"{client}.log")

    run(*containers["broker"], "/gantry", "topic", "create", "orders")
    with start("go") as remoting, start("grpc-go") as grpc:
        with sdks.Sdk(grpc, "127.0.0.1:8081", ADMIN) as sdk:
            sdk.producer("orders").send("orders", sdks.Message("by gRPC"))
        with Client(remoting, ["127.0.0.1:9876"], credentials=ADMIN) as client:
            client.producer().send("orders", [Message("by Remoting")])
            client.consumer("orders").receive([Message("by gRPC"), Message("by Remoting")])
    with pytest.raises(CommandError, match="without credentials may not publish"):
        run(*network, "env", "--ignore-environment", paths.gantry_binary(), "send", "orders", "unsigned")


def test_the_published_ports_are_those_in_the_routes_and_lead_to_a_server(project, containers, network):
    ports = project["services"]["namesrv"]["ports"]
    assert all(port["published"] == str(port["target"]) for port in ports)
    (broker,) = json.loads(run(*containers["broker"], "/gantry", "status", "--json").stdout)["brokers"]
    host, port = broker["address"].split(":")
    needed = {9876, int(port), int(port) - 2, 8081}

    assert host == "127.0.0.1"
    assert {(each["host_ip"], each["target"]) for each in ports} == {(host, each) for each in needed}
    # An engine forwards to the container's own address, and not to its loopback.
    listening = run(*network, "ss", "--listening", "--tcp", "--numeric").stdout.split()
    assert {f"0.0.0.0:{each}" for each in needed} <= set(listening)


def test_the_store_is_in_a_volume_that_the_images_user_owns(project, containers, tmp_path):
    (volume,) = project["services"]["broker"]["volumes"]
    image = Image(tmp_path / "untouched")
    made = {f"/{each.name}" for each in (tmp_path / "broker").iterdir()}

    assert made - {"/gantry", "/LICENSE", "/NOTICES", "/etc", "/dev"} == {volume["target"]}
    # An engine gives a new volume the owner of the image's folder.
    assert image.owners[volume["target"]] == image.config["User"]
