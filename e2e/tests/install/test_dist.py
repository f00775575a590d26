"""The files of `make dist`."""

import os
import re
import tarfile

import pytest

from harness import paths
from harness.kubernetes import run
from harness.manual import shell


def test_the_checksums_cover_every_file():
    checked = run(*shell("sha256sum --check SHA256SUMS", paths.DIST)).stdout.splitlines()

    assert sorted(checked) == sorted(f"{file.name}: OK" for file in paths.DIST.iterdir() if file.name != "SHA256SUMS")


@pytest.mark.parametrize("pattern", ["*.tar.gz", "gantry-broker-*.tar", "gantry-operator-*.tar"])
def test_each_binary_comes_with_the_licences_of_the_crates_in_it(pattern):
    def notices(archive):
        for member in filter(tarfile.TarInfo.isfile, archive):
            if member.name.endswith("NOTICES"):
                yield archive.extractfile(member).read().decode()
            elif member.name.endswith(".tar"):
                with tarfile.open(fileobj=archive.extractfile(member)) as layer:
                    yield from notices(layer)

    with tarfile.open(paths.released(pattern)) as archive:
        (text,) = notices(archive)

    assert re.search(r"(?m)^tokio \S+ \(MIT\)", text)
    assert re.search(r"(?m)^(MIT License\s+)?Copyright .*Tokio Contributors", text)


def test_another_registry_and_tag_reach_the_chart_and_install_yaml(tmp_path):
    (tmp_path / "target").mkdir()
    for name in "scripts", "charts":
        run("cp", "--recursive", paths.ROOT / name, tmp_path)
    for name in "LICENSE", "target/images":
        (tmp_path / name).symlink_to(paths.ROOT / name)
    script = [tmp_path / "scripts/dist.sh", paths.BUILT / "bin", "registry.example.com:5000/mq", "1.10"]

    run("env", f"PATH={os.environ['PATH']}:{paths.TOOLS}", *script)

    images = re.findall(r'image(?:: "|=)(\S+)"', (tmp_path / "target/dist/install.yaml").read_text())
    assert images == [f"registry.example.com:5000/mq/gantry-{name}:1.10" for name in ("operator", "broker")]
