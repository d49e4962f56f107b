# spamd and a durable Redis, open to this machine only. docs/containers.md says how to make the secrets in .env.
services:
  spamd:
    image: ${SPAMD_IMAGE:-localhost/spamd}
    build:
      context: .
      dockerfile: Containerfile
    environment:
      SPAMD_REDIS_URL: redis://:${REDIS_PASSWORD:?put it in .env}@redis:6379/0
      SPAMD_HTTP_TOKEN: ${SPAMD_HTTP_TOKEN:?put it in .env}
      SPAMD_HTTP_LISTEN: 0.0.0.0:8783 # inside the container
    ports: ["127.0.0.1:${HTTP_PORT:-8783}:8783"]
    healthcheck: # the image's own, which podman-compose's build drops
      { test: spamd-health, interval: 5s, timeout: 5s, start_period: 60s, retries: 3 }
    depends_on: [redis]
    restart: always
    stop_grace_period: 35s # workers get 30 seconds to finish their batches
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  redis:
    image: ${REDIS_IMAGE:-localhost/spamd-redis}
    build:
      context: .
      dockerfile: Containerfile
      target: redis
    # No snapshots, in the log either: they keep the bytes of deleted stream entries.
    command: >-
      redis-server --requirepass ${REDIS_PASSWORD:?put it in .env}
      --appendonly yes --appendfsync always --save "" --aof-use-rdb-preamble no
      --maxmemory ${REDIS_MAXMEMORY:-0} --maxmemory-policy noeviction
    user: "999:999"
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    restart: always
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

volumes:
  redis:
