# Three NATS servers and a standby: docker compose -f compose.yaml -f compose.replicated.yaml up
name: rota-replicated

# Each server keeps its streams in a folder of its own, in one volume.
x-nats: &nats
  image: ${ROTA_NATS_IMAGE:-nats:2.15.1-alpine}
  user: "10001:10001"
  restart: unless-stopped
  depends_on: &after-set-up
    set-up: {condition: service_completed_successfully}
  volumes:
    - nats-config:/cluster/access/nats:ro
    - nats-data:/cluster/nats
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 30s
    start_period: 30s

services:
  set-up:
    environment: {ROTA_SERVERS: nats nats-2 nats-3}

  nats-2:
    <<: *nats
    command: [sh, /cluster/access/nats/run-nats, /cluster/access/nats/2.conf]

  nats-3:
    <<: *nats
    command: [sh, /cluster/access/nats/run-nats, /cluster/access/nats/3.conf]

  scheduler:
    environment: {ROTA_REPLICAS: "3"}

  # Whichever of the two starts first leads.
  standby:
    image: ${ROTA_IMAGE:-rota}
    command: [scheduler]
    init: true
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    depends_on: *after-set-up
    environment:
      ROTA_CREDENTIALS: /keys/worker/worker.rota
      ROTA_ALLOW_TEST_EVENTS: ${ROTA_ALLOW_TEST_EVENTS:-false}
      ROTA_REPLICAS: "3"
      ROTA_LISTEN: 0.0.0.0:9640
    ports: ["${ROTA_STANDBY_METRICS:-127.0.0.1:9642}:9640"]
    volumes: [worker-key:/keys/worker:ro, standby-log:/data]
    healthcheck:
      test: [CMD, rota, doctor, --quick]
      interval: 30s
      timeout: 20s
      start_period: 30s

volumes:
  standby-log: {}
