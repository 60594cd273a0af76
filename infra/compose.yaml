# Everything on one machine. It reads `.env` in this folder: see docs/deploying.md.
name: mimawari

x-profile: ${COMPOSE_PROFILES:?set it to cpu or gpu in infra/.env}

x-lasting: &lasting
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

x-confined: &confined
  <<: *lasting
  cap_drop: [ALL]
  read_only: true
  tmpfs: [/tmp]

x-role: &role
  <<: *confined
  build: { context: .., dockerfile: infra/Dockerfile, target: roles }
  env_file: [{ path: settings.env, required: false }]
  environment:
    MIMAWARI_DATABASE_URL: postgresql://mimawari@postgres/mimawari?sslmode=disable
    # Apart from the URL, so that it may hold any character.
    PGPASSWORD: &database-password ${POSTGRES_PASSWORD:?set it in infra/.env}
    MIMAWARI_KAFKA: kafka:19092
    MIMAWARI_TRITON: triton:8001
  volumes: ["home:/var/lib/mimawari"]
  stop_grace_period: 45s
  depends_on:
    kafka: { condition: service_healthy }
    postgres: { condition: service_healthy }

x-check: &check
  interval: 10s
  timeout: 10s
  start_period: 5m

x-ask: &ask import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])

x-triton: &triton
  <<: *confined
  shm_size: 1gb
  volumes: ["repository:/repository:ro"]
  stop_grace_period: 30s
  healthcheck: { <<: *check, test: [CMD, python3, -c, *ask, "http://127.0.0.1:8000/v2/health/ready"] }
  depends_on:
    repository: { condition: service_healthy }

services:
  worker:
    <<: *role
    command: [worker, --port, "9410"]
    healthcheck: { <<: *check, test: [CMD, python3, -c, *ask, "http://127.0.0.1:9410/readyz"] }

  watch:
    <<: *role
    command: [watch, --port, "9411"]
    healthcheck: { <<: *check, test: [CMD, python3, -c, *ask, "http://127.0.0.1:9411/readyz"] }

  server:
    <<: *role
    command: [serve, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck: { <<: *check, test: [CMD, python3, -c, *ask, "http://127.0.0.1:8080/readyz"] }

  repository:
    <<: *role
    command: [model, repository, /repository]
    volumes: ["home:/var/lib/mimawari", "repository:/repository"]
    healthcheck: { <<: *check, test: [CMD, test, -d, /repository/models/moderate] }

  triton:
    <<: *triton
    profiles: [cpu]
    build: { context: .., dockerfile: infra/Dockerfile, target: triton }

  triton-gpu:
    <<: *triton
    profiles: [gpu]
    build: { context: .., dockerfile: infra/Dockerfile, target: triton-gpu }
    networks: { default: { aliases: [triton] } }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

  kafka:
    <<: *lasting
    image: apache/kafka:4.2.1
    cap_drop: [ALL]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 30s
    healthcheck:
      <<: *check
      interval: 30s
      timeout: 30s
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  postgres:
    <<: *confined
    image: postgres:17
    user: postgres
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    shm_size: 256mb
    command:
      - postgres
      - --max_connections=300
      # Random comment ids touch every page of the indexes, and each checkpoint has those logged whole again.
      - --shared_buffers=2GB
      - --max_wal_size=16GB
      - --checkpoint_timeout=15min
    environment:
      POSTGRES_USER: mimawari
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    stop_grace_period: 60s
    # Over TCP, since the server that first fills the volume listens only on a socket.
    healthcheck: { <<: *check, test: [CMD, pg_isready, --host, 127.0.0.1, --username, mimawari] }

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./chart/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:13.2.3
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in infra/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/mimawari.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./compose/datasources.yml:/etc/grafana/provisioning/datasources/mimawari.yml:ro
      - ./compose/dashboards.yml:/etc/grafana/provisioning/dashboards/mimawari.yml:ro
      - ./chart/monitoring/dashboard.json:/etc/grafana/dashboards/mimawari.json:ro
      - grafana:/var/lib/grafana

volumes: { home: {}, repository: {}, kafka: {}, postgres: {}, prometheus: {}, grafana: {} }
