# docker build -f Containerfile -t pgtally .        See doc/containers.md.
ARG BASE=debian:13-slim

FROM ${BASE} AS build
COPY . /build/pgtally
WORKDIR /build/pgtally
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get build-dep --yes --no-install-recommends --build-profiles nocheck ./
RUN DEB_BUILD_OPTIONS="nocheck noautodbgsym" dpkg-buildpackage --build=binary --no-sign --build-profiles=nocheck \
 && mv ../pgtally_*.deb /pgtally.deb

FROM ${BASE}
COPY --from=build /pgtally.deb /tmp/pgtally.deb
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ca-certificates /tmp/pgtally.deb \
 && rm -rf /tmp/pgtally.deb /var/lib/apt/lists/*
ENV PGTALLY_LISTEN_ADDR=* PGTALLY_SIGTERM_MODE=drain
USER 65534:65534
EXPOSE 6432
HEALTHCHECK --interval=10s --timeout=5s CMD ["pgtally", "--health"]
ENTRYPOINT ["pgtally"]
