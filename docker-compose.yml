# Redis, workers and the dashboard on one machine. See docs/deployment.md.
#
#   printf 'REDIS_PASSWORD=%s\nRQPRIO_TOKEN=%s\n' $(openssl rand -hex 24) $(openssl rand -hex 24) > .env
#   docker compose up --build --detach --scale worker=4

x-rqprio: &rqprio
  build:
    context: .
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:8
    restart: unless-stopped
    command: >-
      redis-server --appendonly yes --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
      --requirepass "${REDIS_PASSWORD:?put it in .env}"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 5m # A large append-only file takes a while to load.

  worker:
    <<: *rqprio
    command: work jobs handler:handle --concurrency 8 --processes 2 --grace 25s --heartbeat-file /tmp/heartbeat
    environment:
      RQPRIO_URL: redis://:${REDIS_PASSWORD}@redis:6379
    stop_grace_period: 35s # Longer than --grace, so that unfinished items are handed back.
    healthcheck:
      test: [CMD, sh, -c, "find /tmp/heartbeat -mmin -1 | grep -q ."]
      interval: 15s

  dashboard:
    <<: *rqprio
    command: serve --host 0.0.0.0 --port 8000
    environment:
      RQPRIO_URL: redis://:${REDIS_PASSWORD}@redis:6379
      RQPRIO_TOKEN: ${RQPRIO_TOKEN:?put it in .env}
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8000}:8000"]

volumes:
  redis:
