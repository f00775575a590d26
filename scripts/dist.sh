#!/usr/bin/env bash
# Packs a release for this machine's architecture into target/dist/, from what `make binaries images` has built.
# The chart and install.yaml name the images REGISTRY/NAME:TAG. Needs Helm. docs/install.md describes the files.
#
# Usage: scripts/dist.sh BINARIES_FOLDER REGISTRY TAG
set -euo pipefail

binaries=$(realpath "${1:?name the folder of the binaries}") registry=${2:?name the registry} tag=${3:?name the tag}
cd "$(dirname "$0")/.."
work=$(mktemp -d "$PWD/target/dist.XXXXXX")
trap 'rm -rf "$work"' EXIT
out=$work/dist
mkdir "$out"

version=$("$binaries/gantry" --version | cut --delimiter ' ' --fields 2)
platform=linux-$(uname --machine | sed 's/x86_64/amd64/; s/aarch64/arm64/')

folder=gantry-$version-$platform
install -D --mode 755 "$binaries/gantry" "$work/$folder/gantry"
install --mode 644 "$binaries/"{LICENSE,NOTICES} "$work/$folder/"
tar --create --gzip --owner 0 --group 0 --mode go=rX --file "$out/$folder.tar.gz" --directory "$work" "$folder"

for name in gantry-operator gantry-broker; do
  cp "target/images/$name.tar" "$out/$name-$version-$platform.tar"
done

cp --recursive charts/gantry-operator "$work/chart"
cp LICENSE "$work/chart/"
sed --in-place "s|^  registry: .*|  registry: \"$registry\"|; s|^  tag: .*|  tag: \"$tag\"|" "$work/chart/values.yaml"
helm package "$work/chart" --destination "$out" >/dev/null

# Helm would claim objects that it does not manage. The chart's name holds the version only if Chart.yaml agrees.
{
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: gantry-system\n'
  helm template gantry "$out/gantry-operator-$version.tgz" --namespace gantry-system --kube-version 1.34.0 |
    sed '\|app.kubernetes.io/managed-by: Helm|d'
} >"$out/install.yaml"

(cd "$out" && sha256sum -- *) >"$work/SHA256SUMS"
mv "$work/SHA256SUMS" "$out/"
rm -rf target/dist
mv "$out" target/dist
ls -1 target/dist/*
