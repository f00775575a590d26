# Both images: `--target operator` and `--target broker`. Each holds one static binary and its licences.
#
# By default the binaries are compiled from source. With `--build-arg BINARIES=prebuilt`, the build context is a folder
# that already holds what scripts/binaries.sh makes, and nothing is pulled: see scripts/images.sh.
ARG BINARIES=source

FROM docker.io/library/rust:1.95-bookworm AS compile
WORKDIR /src
COPY . .
RUN mkdir /out && scripts/binaries.sh /out --locked

FROM scratch AS source
COPY --from=compile /out/ /

FROM scratch AS prebuilt
COPY gantry gantry-operator LICENSE NOTICES /

FROM ${BINARIES} AS binaries

FROM scratch AS operator
LABEL org.opencontainers.image.title="gantry-operator" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=binaries /gantry-operator /LICENSE /NOTICES /
USER 65532:65532
ENTRYPOINT ["/gantry-operator"]

FROM scratch AS folders
WORKDIR /data

FROM scratch AS broker
LABEL org.opencontainers.image.title="gantry-broker" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=binaries /gantry /LICENSE /NOTICES /
# Docker gives a new volume the owner of the folder that it is mounted on.
COPY --from=folders --chown=65532:65532 /data /data
# Lets `kubectl exec POD -- gantry ...` find the binary.
ENV PATH=/
USER 65532:65532
ENTRYPOINT ["/gantry"]
