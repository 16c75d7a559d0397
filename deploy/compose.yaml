# One NATS server and the three workers. See docs/how-to/deploy.md.
name: rota

x-worker: &worker
  image: ${ROTA_IMAGE:-rota}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  # Nothing waits for NATS to be healthy: a worker does that itself.
  depends_on: &after-set-up
    set-up: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, rota, doctor, --quick]
    interval: 30s
    timeout: 20s
    start_period: 30s

services:
  set-up:
    image: ${ROTA_IMAGE:-rota}
    entrypoint: [rota-set-up]
    environment: {ROTA_DIR: /cluster, ROTA_SERVERS: nats}
    volumes:
      - cluster:/cluster
      - nats-config:/cluster/access/nats
      - nats-data:/cluster/nats
      - worker-key:/keys/worker
      - node-key:/keys/node

  nats:
    image: ${ROTA_NATS_IMAGE:-nats:2.15.1-alpine}
    command: [sh, /cluster/access/nats/run-nats, /cluster/access/nats/1.conf]
    user: "10001:10001"
    restart: unless-stopped
    depends_on: *after-set-up
    ports: ["${ROTA_PUBLISH:-127.0.0.1:4222}:4222"]
    volumes:
      - nats-config:/cluster/access/nats:ro
      - nats-data:/cluster/nats
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 30s
      start_period: 30s

  scheduler:
    <<: *worker
    command: [scheduler]
    environment:
      ROTA_CREDENTIALS: /keys/worker/worker.rota
      ROTA_ALLOW_TEST_EVENTS: ${ROTA_ALLOW_TEST_EVENTS:-false}
      ROTA_LISTEN: 0.0.0.0:9640
    ports: ["${ROTA_SCHEDULER_METRICS:-127.0.0.1:9640}:9640"]
    volumes: [worker-key:/keys/worker:ro, log:/data]

  queue-watcher:
    <<: *worker
    command: [queue-watcher]
    environment:
      ROTA_CREDENTIALS: /keys/worker/worker.rota
      ROTA_LISTEN: 0.0.0.0:9640
    ports: ["${ROTA_QUEUE_WATCHER_METRICS:-127.0.0.1:9641}:9640"]
    volumes: [worker-key:/keys/worker:ro]

  # Each is a node that offers its container's limits. They are called node-1, node-2 and so on, so
  # that a new container is the node that it replaces.
  node-manager:
    <<: *worker
    command: [node-manager]
    environment:
      ROTA_CREDENTIALS: /keys/node/fleet.rota
      ROTA_LISTEN: 0.0.0.0:9640
      ROTA_NODE_NAME: node
      ROTA_NODE_NUMBERED: "true"
    cpus: ${ROTA_NODE_CPUS:-1}
    mem_limit: ${ROTA_NODE_MEM_LIMIT:-1g}
    volumes: [node-key:/keys/node:ro, nodes:/data, work:/work]

  # The admin's command line: docker compose run --rm rota jobs
  rota:
    image: ${ROTA_IMAGE:-rota}
    profiles: [client]
    environment:
      ROTA_DIR: /cluster
      # A new member's key is printed, since jobs could read a file in /work.
      ROTA_KEY_OUTPUT: "-"
      ROTA_RELOAD_WAIT: "60"
    volumes:
      - cluster:/cluster
      - nats-config:/cluster/access/nats
      - work:/work

volumes:
  cluster: {}
  nats-config: {}
  nats-data: {}
  worker-key: {}
  node-key: {}
  log: {}
  nodes: {}
  work: {}
