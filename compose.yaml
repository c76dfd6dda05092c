# docker compose up -d --scale strategy-evaluator-worker=8
# docs/deployment.md describes the settings and profiles.

x-server: &server
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "3"}

x-picket: &picket
  image: picket:${PICKET_TAG:-local}
  # The `secrets` service builds it. A registry's image of this name is someone else's.
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# An empty value counts as unset.
x-settings: &settings
  DATABASE_URL: ${DATABASE_URL:-}
  PICKET_DATABASE_HOST: ${PICKET_DATABASE_HOST:-}
  REDIS_URL: ${REDIS_URL:-}
  KAFKA_BOOTSTRAP_SERVERS: ${KAFKA_BOOTSTRAP_SERVERS:-kafka:9092}
  KAFKA_SECURITY_PROTOCOL: ${KAFKA_SECURITY_PROTOCOL:-}
  KAFKA_SASL_MECHANISM: ${KAFKA_SASL_MECHANISM:-}
  KAFKA_SASL_USERNAME: ${KAFKA_SASL_USERNAME:-}
  KAFKA_SASL_PASSWORD: ${KAFKA_SASL_PASSWORD:-}
  PICKET_LOG: ${PICKET_LOG:-info,librdkafka=off,tokio_postgres=warn}
  PICKET_LOG_FORMAT: ${PICKET_LOG_FORMAT:-}

x-role: &role
  <<: [*server, *picket]
  environment: *settings
  volumes: ["postgres-secret:/run/picket/postgres:ro"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    kafka: {condition: service_healthy}
  healthcheck: {test: [CMD, picket-ready], interval: 5s, timeout: 4s, retries: 3, start_period: 60s}

# Only its owner may be able to read the checkout. `as-owner` becomes that user, and init passes signals on to it.
x-reads-checkout: &reads-checkout
  <<: *picket
  user: "0:0"
  cap_add: [SETUID, SETGID, KILL]

x-client: &client
  <<: *reads-checkout
  environment: {PICKET_URL: "http://api:8080"}
  working_dir: /work
  volumes: ["operator-secret:/run/picket/operator:ro", ".:/work:ro"]

x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

x-after-settings: &after-settings
  monitoring-settings: {condition: service_completed_successfully}

services:
  secrets:
    <<: *picket
    build: {context: ., target: runtime}
    entrypoint: [picket-secrets]
    network_mode: none
    volumes:
      - postgres-secret:/run/picket/postgres
      - redis-secret:/run/picket/redis
      - operator-secret:/run/picket/operator
      - grafana-secret:/run/picket/grafana

  monitoring-settings:
    <<: *reads-checkout
    entrypoint: [picket-copy-settings, /deploy, /settings]
    network_mode: none
    volumes: ["./deploy:/deploy:ro", "prometheus-settings:/settings/prometheus", "grafana-settings:/settings/grafana"]
    depends_on: *after-secrets

  postgres:
    <<: *server
    image: postgres:17.12-bookworm
    # Each of Picket's processes opens up to 13 connections. The tables that it writes most turn over in seconds.
    command: >-
      postgres -c max_connections=600 -c shared_buffers=512MB -c work_mem=32MB -c max_wal_size=2GB
      -c checkpoint_timeout=15min -c autovacuum_naptime=10s -c autovacuum_vacuum_cost_limit=2000
      -c jit=off -c max_parallel_workers_per_gather=0 -c random_page_cost=1.1
    environment:
      POSTGRES_USER: picket
      POSTGRES_DB: picket
      POSTGRES_PASSWORD_FILE: /run/picket/postgres/secret
    shm_size: 256m
    stop_grace_period: 60s
    volumes: ["postgres:/var/lib/postgresql/data", "postgres-secret:/run/picket/postgres:ro"]
    depends_on: *after-secrets
    healthcheck:
      # Over TCP, because the server that initialises the database answers only on its socket.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=picket]
      interval: 3s
      start_period: 120s

  kafka:
    <<: *server
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      # Kafka's own tools would start a JVM for each check.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      interval: 3s
      start_period: 120s

  redis:
    <<: *server
    image: redis:8.2.11-alpine
    user: redis
    # Nothing is saved: the ledger rebuilds the leaderboard. The password stays off the command line.
    command:
      - sh
      - -c
      - echo "requirepass $$(cat /run/picket/redis/secret)" >/tmp/redis.conf && exec redis-server /tmp/redis.conf --save ''
    volumes: ["redis-secret:/run/picket/redis:ro"]
    depends_on: *after-secrets
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /run/picket/redis/secret) redis-cli ping | grep -q PONG"]
      interval: 5s

  prometheus:
    <<: *server
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/picket/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes: ["prometheus:/prometheus", "prometheus-settings:/etc/picket:ro"]
    depends_on: *after-settings
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 60s

  grafana:
    <<: *server
    image: grafana/grafana:12.2.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/picket/grafana/secret
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/picket/dashboards/picket.json
      GF_PATHS_PROVISIONING: /etc/picket/provisioning
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:${PICKET_GRAFANA_PORT:-3000}:3000"]
    volumes: ["grafana:/var/lib/grafana", "grafana-secret:/run/picket/grafana:ro", "grafana-settings:/etc/picket:ro"]
    depends_on: *after-settings
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 120s

  migrate:
    <<: *picket
    command: [migrate]
    environment:
      DATABASE_URL: ${DATABASE_URL:-}
    volumes: ["postgres-secret:/run/picket/postgres:ro"]
    depends_on:
      <<: *after-secrets
      postgres: {condition: service_healthy}

  dispatcher:
    <<: *role
    command: [dispatcher]

  strategy-evaluator-worker:
    <<: *role
    command: [evaluator]
    deploy:
      replicas: ${PICKET_WORKERS:-2}
    networks:
      # Prometheus finds the workers of every fleet under this name.
      default: {aliases: [evaluator]}

  order-gateway:
    <<: *role
    command: [order-gateway]

  ledger:
    <<: *role
    command: [ledger]
    volumes: ["postgres-secret:/run/picket/postgres:ro", "redis-secret:/run/picket/redis:ro"]

  api:
    <<: *role
    command: [api]
    ports: ["127.0.0.1:${PICKET_PORT:-8080}:8080"]
    volumes:
      - postgres-secret:/run/picket/postgres:ro
      - redis-secret:/run/picket/redis:ro
      - operator-secret:/run/picket/operator:ro

  shadow-evaluator-worker:
    <<: *role
    profiles: [shadow]
    image: picket:${PICKET_NEXT_TAG:-next}
    build: {context: ., target: runtime}
    command: [evaluator, --fleet, next]
    deploy:
      replicas: ${PICKET_NEXT_WORKERS:-2}
    networks:
      default: {aliases: [evaluator]}

  pgbouncer:
    <<: *server
    profiles: [pgbouncer]
    build: deploy/pgbouncer
    volumes: ["postgres-secret:/run/picket/postgres:ro"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5432"]
      interval: 5s

  demo:
    <<: *client
    profiles: [demo]
    entrypoint: [as-owner, /work, picket-demo]
    environment:
      PICKET_URL: http://api:8080
      PICKET_DEMO_RATE: ${PICKET_DEMO_RATE:-20}
    depends_on:
      api: {condition: service_healthy}

  cli:
    <<: *client
    profiles: [tools]
    entrypoint: [as-owner, /work, picket]

  drill:
    <<: *picket
    profiles: [tools]
    image: picket-drill:${PICKET_NEXT_TAG:-next}
    build: {context: ., target: drill}
    entrypoint: [picket, drill, --record]
    # Its private stacks live in /tmp, where a failing run leaves them.
    read_only: false
    shm_size: 256m
    environment:
      PICKET_URL: http://api:8080
    volumes: ["operator-secret:/run/picket/operator:ro"]

volumes:
  postgres:
  kafka:
  prometheus:
  grafana:
  prometheus-settings:
  grafana-settings:
  postgres-secret:
  redis-secret:
  operator-secret:
  grafana-secret:
