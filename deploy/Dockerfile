# From the repository's root: docker build -f deploy/Dockerfile -t rota .
# BASE is any image with Python 3.11 or later, pip, venv and a shell. Jobs see only what it holds.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ARG PIP_FIND_LINKS
ARG PIP_NO_INDEX
COPY . /source
RUN python3 -m venv --without-pip /opt/rota \
 && python3 -m pip --python /opt/rota/bin/python install --no-cache-dir \
        --constraint /source/constraints.txt '/source[kubernetes]'

FROM ${BASE}
COPY --from=build /opt/rota /opt/rota
COPY deploy/set-up /opt/rota/bin/rota-set-up
COPY deploy/helm/rota/files/run-nats /opt/rota/bin/
# A new volume takes its owner from the folder that it is mounted on.
RUN echo 'rota:x:10001:10001::/work:/bin/sh' >> /etc/passwd \
 && echo 'rota:x:10001:' >> /etc/group \
 && mkdir -p /data /work /cluster/access/nats /cluster/nats /keys/worker /keys/node \
 && chown -R 10001:10001 /data /work /cluster /keys
USER 10001:10001
ENV PATH=/opt/rota/bin:$PATH ROTA_DIR=/data
WORKDIR /work
ENTRYPOINT ["rota"]
