"""Prints the licences of the others' code that `gantry` and `gantry-operator` hold, as those licences ask.

Usage: python3 scripts/notices.py TARGET_TRIPLE
"""

import json
import re
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

PREFACE = """\
Gantry's binaries hold code that others have written. Here are its authors' notices and licences.

Besides the crates below, they hold Rust's standard library (https://github.com/rust-lang/rust, MIT OR Apache-2.0) and
the GNU C Library (https://www.gnu.org/software/libc, LGPL-2.1-or-later), which is linked statically. To link another
version of it, build Gantry from its source with `make binaries`.

Each crate is listed with its licence, its authors and its source. The texts follow, as the crates ship them. For a
crate that ships none, the text of the licence that it names applies, with those authors holding the copyright.
"""
GLIBC_LICENSE = Path(__file__).with_name("glibc-license.txt")
IS_NOTICE = re.compile(r"(?i)(un)?licen[sc]e|copying|copyright|notice")
WIDTH = 120


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates(target: str) -> set[tuple[str, str]]:
    """Each name and version. Build scripts and procedural macros only run on the machine that compiles."""
    programs = "--package=gantry", "--package=gantry-operator"
    tree = cargo("tree", *programs, f"--target={target}", "--edges=normal,no-proc-macro", "--prefix=none")
    return set(re.findall(r"(?m)^(\S+) v(\S+)", tree))


def notices_in(folder: Path) -> list[str]:
    """Also those of what a crate has taken in from elsewhere, which lie in its subfolders."""
    files = sorted(file for file in folder.rglob("*") if IS_NOTICE.match(file.name) and file.suffix != ".rs")
    return [file.read_text(errors="replace").strip() for file in files if file.is_file()]


def main(target: str) -> None:
    linked = linked_crates(target)
    packages = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={target}"))["packages"]
    holders: dict[str, list[str]] = defaultdict(list)

    print(PREFACE)
    for package in packages:
        if package["source"] and (package["name"], package["version"]) in linked:
            crate = f"{package['name']} {package['version']}"
            print(f"{crate} ({package['license']})", *package["authors"], package["repository"] or "", sep="  ")
            for notice in set(notices_in(Path(package["manifest_path"]).parent)):
                holders[notice].append(crate)

    holders[GLIBC_LICENSE.read_text()].append("the GNU C Library")
    for notice, crates in sorted(holders.items()):
        print("", "=" * WIDTH, textwrap.fill(f"From {', '.join(crates)}", WIDTH), "=" * WIDTH, "", notice, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
