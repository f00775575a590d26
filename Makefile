# The same commands serve developers and CI. docs/testing.md explains them. All that they build goes under target/.

OUT := $(CURDIR)/target/e2e
VENV := $(OUT)/venv/bin
TOOLS := $(OUT)/tools/bin
MAVEN := mvn --batch-mode --quiet
SCRIPTS := .ci/run e2e/kube-sandbox fuzz/run $(wildcard e2e/clients/*.sh scripts/*.sh)
PYTHON := --config pyproject.toml . ../examples/python ../scripts

JAVA_DRIVERS := $(OUT)/java4/lib $(OUT)/java5/lib
DRIVERS := $(JAVA_DRIVERS) $(OUT)/grpc-java/lib $(OUT)/go/driver
# These run only as local processes.
SDK_DRIVERS := $(addprefix $(OUT)/grpc-,go/driver rust/driver python/bin/pip node/driver.js)
SDKS := e2e/clients/grpc
NODE_TOOLS := $(OUT)/grpc-node/node_modules/.bin
EXAMPLES := $(addprefix $(OUT)/examples/,java spring-boot go python)

# The images are named REGISTRY/NAME:TAG.
REGISTRY := localhost
TAG := dev

# The binary that `e2e` and `bench` run as a local process: the one in the images, unless the caller names another.
export GANTRY_BIN ?= $(OUT)/bin/gantry
export PATH := $(PATH):$(TOOLS)
export PYTHONPYCACHEPREFIX := $(OUT)/pycache

.PHONY: build test break-rules fuzz lint fmt crds binaries images dist e2e e2e-local e2e-kubernetes e2e-rest soak sandbox-tools bench bench-grpc bench-listings bench-scale
.DELETE_ON_ERROR:

build:
	cargo build --workspace

test:
	cargo test --workspace

fuzz:
	fuzz/run $(ARGS)

# Java is linted as it compiles, by javac -Xlint -Werror, and so is the Rust SDK's driver, by Clippy.
lint: $(VENV)/pytest $(TOOLS)/actionlint $(JAVA_DRIVERS) $(OUT)/grpc-java/lib $(OUT)/apache/lib $(OUT)/kafka/lib $(OUT)/grpc-rust/driver $(OUT)/grpc-node/driver.js
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	cp Cargo.lock fuzz/runner/
	cargo clippy --manifest-path fuzz/runner/Cargo.toml --target-dir target -- -D warnings
	rustfmt --edition 2024 --check e2e/wireload.rs fuzz/runner/src/main.rs $(SDKS)/rust/src/main.rs
	clippy-driver --edition 2024 -D warnings --emit metadata --out-dir $(OUT) e2e/wireload.rs
	cd e2e && $(VENV)/ruff format --check $(PYTHON) && $(VENV)/ruff check $(PYTHON) && $(VENV)/mypy
	! gofmt -l e2e/clients examples | grep .
	for module in e2e/clients/go $(SDKS)/go examples/go; do CGO_ENABLED=0 go vet -C $$module ./... || exit; done
	cd $(SDKS)/node && $(NODE_TOOLS)/biome ci --error-on-warnings
	$(NODE_TOOLS)/tsc --project $(OUT)/grpc-node
	shellcheck $(SCRIPTS)
	$(TOOLS)/actionlint
	helm lint --strict charts/gantry-operator

fmt: $(VENV)/pytest $(OUT)/grpc-node/driver.js
	cargo fmt --all
	rustfmt --edition 2024 e2e/wireload.rs fuzz/runner/src/main.rs $(SDKS)/rust/src/main.rs
	cd e2e && $(VENV)/ruff check --select I --fix $(PYTHON) && $(VENV)/ruff format $(PYTHON)
	gofmt -w e2e/clients examples
	cd $(SDKS)/node && $(NODE_TOOLS)/biome check --write

crds:
	cargo run --package gantry-resources --example write-crds

binaries:
	mkdir -p $(OUT)/bin
	scripts/binaries.sh $(OUT)/bin

images:
	scripts/images.sh '$(REGISTRY)' '$(TAG)'

dist: binaries images
	scripts/dist.sh $(OUT)/bin '$(REGISTRY)' '$(TAG)'

# The sandbox brings buildah, kubectl and Helm. Whoever names a cluster of their own brings those too.
e2e: $(if $(findstring --kubeconfig,$(ARGS)),,sandbox-tools) $(TOOLS)/actionlint dist $(VENV)/pytest $(DRIVERS) $(SDK_DRIVERS) $(OUT)/go-next/driver $(OUT)/apache/lib $(OUT)/gantry-e2e-clients.tar $(OUT)/sql92_verdicts
ifdef ARGS
	cd e2e && $(VENV)/pytest $(ARGS)
else
	$(MAKE) --jobs 2 --output-sync e2e-local e2e-kubernetes e2e-rest
endif

# They mostly wait for clients' timers, so two run side by side. Whichever ends first is followed by the rest.
REST := tests/mqadmin tests/store
e2e-local: FOLDERS := $(addprefix --ignore=,tests/kubernetes $(REST))
e2e-kubernetes: FOLDERS := tests/kubernetes
e2e-rest: FOLDERS := $(REST)
e2e-local e2e-kubernetes e2e-rest:
	mkdir -p $(OUT)/run
	cd e2e && $(VENV)/pytest --basetemp $(OUT)/run/$@ -m 'not long' $(FOLDERS)

soak: sandbox-tools dist $(VENV)/pytest $(OUT)/gantry-e2e-clients.tar
	mkdir -p $(OUT)/run
	cd e2e && $(VENV)/pytest --basetemp $(OUT)/run/$@ --capture no tests/kubernetes/soak.py $(ARGS)

sandbox-tools:
	e2e/kube-sandbox install

break-rules:
	python3 e2e/break_rules.py

bench: binaries $(VENV)/pytest $(OUT)/wireload $(OUT)/apache/lib $(OUT)/kafka/lib $(JAVA_DRIVERS) $(OUT)/go/driver
	cd e2e && $(VENV)/python -m bench $(ARGS)

bench-grpc: binaries $(VENV)/pytest $(OUT)/grpc-java/lib $(OUT)/apache/lib
	cd e2e && $(VENV)/python -m bench.grpc $(ARGS)

bench-listings: binaries $(VENV)/pytest
	cd e2e && $(VENV)/python -m bench.listings $(ARGS)

bench-scale: binaries $(VENV)/pytest
	cd e2e && $(VENV)/python -m bench.scale $(ARGS)

$(VENV)/pytest: e2e/requirements.txt
	python3 -m venv --clear $(OUT)/venv
	$(VENV)/pip install --quiet --requirement $<

# This Helm serves whoever has none on the PATH.
$(TOOLS)/actionlint:
	rm -rf $(OUT)/tools
	micromamba create --quiet --yes --prefix $(OUT)/tools --channel conda-forge actionlint=1.7.12 docker-compose=5.5.1 kubernetes-helm=4.2.0

$(OUT)/java4/lib: CLIENT_VERSION := 4.9.8
$(OUT)/java5/lib: CLIENT_VERSION := 5.3.3
$(JAVA_DRIVERS): e2e/pom.xml $(shell find e2e/clients/java -type f)
	rm -rf $(@D)
	$(MAVEN) --file e2e/clients/java -Doutput=$(@D) -Drocketmq.version=$(CLIENT_VERSION) package

$(OUT)/grpc-java/lib: e2e/pom.xml $(shell find e2e/clients/grpc/java e2e/clients/java -type f)
	rm -rf $(@D)
	$(MAVEN) --file e2e/clients/grpc/java -Doutput=$(@D) package

$(OUT)/apache/lib: e2e/pom.xml $(shell find e2e/apache -type f)
	rm -rf $(@D)
	$(MAVEN) --file e2e/apache -Doutput=$(@D) package

$(OUT)/kafka/lib: e2e/pom.xml $(shell find e2e/kafka -type f)
	rm -rf $(@D)
	$(MAVEN) --file e2e/kafka -Doutput=$(@D) package

$(OUT)/go/driver: $(shell find e2e/clients/go -type f)
	CGO_ENABLED=0 go build -C e2e/clients/go -buildvcs=false -o $@

$(OUT)/go-next/driver: $(shell find e2e/clients/go -type f)
	CGO_ENABLED=0 go build -C e2e/clients/go -buildvcs=false -modfile next.mod -tags next -o $@

$(OUT)/grpc-go/driver: $(shell find $(SDKS)/go e2e/clients/go/conversation -type f)
	CGO_ENABLED=0 go build -C $(SDKS)/go -buildvcs=false -o $@

$(OUT)/grpc-rust/driver: $(shell find $(SDKS)/rust -type f)
	RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo build --quiet --locked --manifest-path $(SDKS)/rust/Cargo.toml --target-dir $(@D)/target
	install $(@D)/target/debug/driver $@

$(OUT)/grpc-python/bin/pip: $(SDKS)/python/requirements.txt
	python3 -m venv --clear $(OUT)/grpc-python
	$@ install --quiet --no-compile --requirement $<

# Node looks for packages beside a script, so the driver is copied to them.
$(OUT)/grpc-node/driver.js: $(wildcard $(SDKS)/node/*)
	rm -rf $(@D)
	mkdir -p $(OUT)
	cp --recursive $(SDKS)/node $(@D)
	cd $(@D) && npm ci --silent --ignore-scripts --no-audit --no-fund

$(OUT)/gantry-e2e-clients.tar: e2e/clients/image.sh $(DRIVERS)
	$< $(OUT) $@

# Each example is built and run in a copy, which also shows that it stands alone.
# Maven gets the documented goal with its last step skipped, so that the tests have nothing left to fetch.
lint e2e: $(EXAMPLES)
$(OUT)/examples/java: GOALS := compile exec:java -Dexec.skip
$(OUT)/examples/spring-boot: GOALS := spring-boot:run -Dspring-boot.run.skip
$(EXAMPLES): $(shell find examples -mindepth 2 -type f)
	rm -rf $@
	mkdir -p $(@D)
	cp --recursive examples/$(@F) $@
	$(if $(GOALS),$(MAVEN) --file $@ $(GOALS) || { rm -rf $@; exit 1; })

# Debian's package is only unpacked, since installing it would start a service.
e2e: $(OUT)/prometheus/usr/bin/promtool
$(OUT)/prometheus/usr/bin/promtool:
	rm -rf $(OUT)/prometheus
	mkdir -p $(OUT)/prometheus
	cd $(OUT)/prometheus && { apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }; }
	dpkg-deb --extract $(OUT)/prometheus/prometheus_*.deb $(OUT)/prometheus

$(OUT)/wireload: e2e/wireload.rs
	rustc -O --edition 2024 --out-dir $(@D) $<

$(OUT)/sql92_verdicts: Cargo.lock $(shell find broker/filter protocol/src -type f)
	cargo build --package gantry-filter --example $(@F)
	install -D target/debug/examples/$(@F) $@
