# docs/containers.md says how to build and run this. Any Debian with Python 3.11 or later will do as the base.
ARG BASE=debian:13-slim

# redis-tools holds the server program, which `spamd eval` needs too.
FROM $BASE AS common
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-tools \
    && ln -s /usr/bin/redis-check-rdb /usr/local/bin/redis-server \
    && apt-get clean && rm -r /var/lib/apt/lists/*

# For compose.yaml. The user and the folder are those of Redis's own image, so that either can use the volume.
FROM common AS redis
RUN install -d -o 999 -g 999 -m 700 /data
USER 999:999
WORKDIR /data
CMD ["redis-server"]

FROM common AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 tini \
    && apt-get clean && rm -r /var/lib/apt/lists/*
# Loops compiled for the builder's CPU model would be compiled again on any other.
ENV PATH=/opt/spamd/bin:$PATH NUMBA_CPU_NAME=generic

FROM runtime AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
ARG PIP_INDEX_URL
COPY . /source
RUN python3 -m venv /opt/spamd \
    && pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && pip uninstall --yes pip \
    && python -c 'from spamd.engine.warm_up import warm_up; warm_up()'

FROM runtime AS spamd
COPY --from=build /opt/spamd /opt/spamd
COPY --chmod=755 scripts/spamd-health /usr/local/bin/
RUN useradd --uid 10001 --user-group --create-home --shell /usr/sbin/nologin spamd
USER 10001:10001
WORKDIR /home/spamd
# A private Redis would go with the container, and the models with it. /dev/shm is writable under --read-only too.
ENV SPAMD_PRIVATE_REDIS=false \
    SPAMD_HEALTH_FILE=/dev/shm/spamd-health \
    NUMBA_CACHE_LOCATOR_CLASSES=spamd.compiled.native.ReadOnlyCache
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s --retries=3 CMD ["spamd-health"]
# As process 1, a command would ignore any signal that it has no handler for.
ENTRYPOINT ["tini", "--", "spamd"]
CMD ["run"]
