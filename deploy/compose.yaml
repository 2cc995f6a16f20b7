# A whole stack to look at: docker compose --file deploy/compose.yaml up --build
# Nothing in it has a password, so its ports are published on loopback only.
name: rerank

x-rerank-worker: &rerank-worker
  image: rerank-worker
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    RERANK_KAFKA__BOOTSTRAP_SERVERS: kafka:19092

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_ROLL_MS: 600000 # retention deletes only segments that have rolled
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]
      interval: 2s
      retries: 60

  # For Avro and Protobuf. Add --profile registry, and set [registry] url to
  # http://registry:8080/apis/ccompat/v6, or to port 8081 from outside. It keeps schemas in memory.
  registry:
    image: apicurio/apicurio-registry-mem:2.3.1.Final
    profiles: [registry]
    ports: ["127.0.0.1:8081:8080"]

  topics:
    <<: *rerank-worker
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [topics, create, --partitions, "6", --retention, 1h]
    restart: on-failure:5 # Kafka opens its port a little before it answers
    depends_on:
      kafka: {condition: service_healthy}

  worker: &worker
    <<: *rerank-worker
    command: [run, --config, /etc/rerank-worker/rerank.toml]
    volumes:
      # The folder, as a mount of the file alone would not follow an editor that replaces it.
      - .:/etc/rerank-worker:ro
      # The workers share one working copy of a catalog's snapshot here. A tmpfs would give each
      # its own, and would count against its memory limit.
      - temporary:/tmp
    deploy: {replicas: 2}
    restart: on-failure
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s
    depends_on:
      topics: {condition: service_completed_successfully}

  server:
    <<: *worker
    command: [serve, --config, /etc/rerank-worker/rerank.toml]
    environment:
      RERANK_HTTP__ALLOW_ANONYMOUS: "true"
    deploy: {replicas: 1}
    ports: ["127.0.0.1:8000:8000"]

  traffic:
    <<: *rerank-worker
    init: true
    entrypoint: [sh, -c]
    command:
      - while sleep 3; do rerank-worker demo --samples 100 --seed "$$(date +%s)" | rerank-worker send -; done
    depends_on:
      topics: {condition: service_completed_successfully}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dashboard.json
    volumes:
      - ./monitoring/grafana:/etc/grafana/provisioning:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/dashboard.json:ro

volumes:
  temporary:
