# The root Compose file with a primary, two replicas and three Sentinels in place of one Redis.
#
#   docker compose --env-file .env -f deploy/docker-compose.sentinel.yml up --build --detach
#
# Addresses are fixed because a stopped container's name no longer resolves, which stalls a Sentinel.

x-node: &node
  image: redis:8
  user: redis
  restart: unless-stopped
  # A failover rewrites node.conf, so FIRST_CONFIG is used only once and a restart keeps the node's role.
  entrypoint:
    - sh
    - -c
    - 'umask 077; test -e node.conf || echo "$$FIRST_CONFIG" > node.conf; exec redis-server node.conf "$$@"'
    - node

x-server: &server
  <<: *node
  command: >-
    --appendonly yes --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    --requirepass "${REDIS_PASSWORD:?put it in .env}" --masterauth "${REDIS_PASSWORD}"
  healthcheck:
    test: [CMD, redis-cli, -e, ping]
    interval: 5s
    start_period: 5m

x-replica: &replica
  <<: *server
  environment:
    REDISCLI_AUTH: ${REDIS_PASSWORD}
    FIRST_CONFIG: replicaof 172.28.63.10 6379

x-sentinel: &sentinel
  <<: *node
  command: --sentinel --requirepass "${REDIS_PASSWORD}"
  environment:
    FIRST_CONFIG: |
      sentinel monitor rqprio 172.28.63.10 6379 2
      sentinel auth-pass rqprio "${REDIS_PASSWORD}"
      sentinel down-after-milliseconds rqprio 3000
      sentinel failover-timeout rqprio 10000

x-client: &client
  environment:
    RQPRIO_URL: "redis+sentinel://:${REDIS_PASSWORD}@172.28.63.20:26379,172.28.63.21:26379,172.28.63.22:26379\
      /rqprio?sentinel_password=${REDIS_PASSWORD}"

services:
  redis:
    <<: *server
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    networks: { default: { ipv4_address: 172.28.63.10 } }
  redis-2:
    <<: *replica
    volumes: ["redis-2:/data"]
    networks: { default: { ipv4_address: 172.28.63.11 } }
  redis-3:
    <<: *replica
    volumes: ["redis-3:/data"]
    networks: { default: { ipv4_address: 172.28.63.12 } }

  sentinel-1:
    <<: *sentinel
    volumes: ["sentinel-1:/data"]
    networks: { default: { ipv4_address: 172.28.63.20 } }
  sentinel-2:
    <<: *sentinel
    volumes: ["sentinel-2:/data"]
    networks: { default: { ipv4_address: 172.28.63.21 } }
  sentinel-3:
    <<: *sentinel
    volumes: ["sentinel-3:/data"]
    networks: { default: { ipv4_address: 172.28.63.22 } }

  worker:
    <<: *client
    extends: { file: ../docker-compose.yml, service: worker }
  dashboard:
    <<: *client
    extends: { file: ../docker-compose.yml, service: dashboard }

networks:
  default:
    ipam:
      config:
        - subnet: 172.28.63.0/24
          ip_range: 172.28.63.128/25 # Keeps workers off the fixed addresses.

volumes:
  redis:
  redis-2:
  redis-3:
  sentinel-1:
  sentinel-2:
  sentinel-3:
