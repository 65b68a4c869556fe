# Airflow with the example monitors. `make .env` writes the secrets, and then:
#   docker compose up --build                    tasks run beside the scheduler
#   docker compose --profile celery up --build   tasks run on two workers and pass data through S3
# Log in at http://127.0.0.1:8080 as admin, with ADMIN_PASSWORD from .env.
name: drift

x-settings: &settings
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/airflow
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make .env}
  AIRFLOW__CORE__LOAD_EXAMPLES: "False"
  AIRFLOW__CORE__PARALLELISM: "4"
  AIRFLOW__API__BASE_URL: http://127.0.0.1:${PORT:-8080}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run make .env}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make .env}
  AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL: "30"
  AIRFLOW_CONN_DRIFT_HISTORY: postgres://drift:${HISTORY_PASSWORD:?run make .env}@postgres:5432/drift

x-celery-settings: &celery-settings
  <<: *settings
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
  AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/airflow
  AIRFLOW__CELERY__WORKER_CONCURRENCY: "2"
  AIRFLOW__DRIFT__STAGING_URL: s3://drift/staging
  AIRFLOW__DRIFT__STAGING_CONN_ID: object_store
  AIRFLOW_CONN_OBJECT_STORE: >-
    {"conn_type": "aws", "login": "drift", "password": "${S3_SECRET_KEY:?run make .env}",
    "extra": {"endpoint_url": "http://s3:8333", "region_name": "us-east-1"}}
  AWS_EC2_METADATA_DISABLED: "true"

x-airflow: &airflow
  build: .
  environment: *settings
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - logs:/opt/airflow/logs
  depends_on:
    init: {condition: service_completed_successfully}
  restart: unless-stopped

x-checks: &checks {interval: 30s, timeout: 30s, retries: 3, start_period: 2m}

x-scheduler: &scheduler
  <<: *airflow
  command: [airflow, scheduler]
  healthcheck:
    <<: *checks
    test: [CMD, airflow, jobs, check, --job-type, SchedulerJob, --local]

services:
  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
    configs:
      - {source: history-database, target: /docker-entrypoint-initdb.d/history.sql}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:${POSTGRES_PORT:-5433}:5432"]
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
    restart: unless-stopped

  init:
    <<: *airflow
    command:
      - bash
      - -c
      - >-
        airflow db migrate && airflow users create --role Admin --username admin --password "$$ADMIN_PASSWORD"
        --firstname Airflow --lastname Admin --email admin@example.com
    environment:
      <<: *settings
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make .env}
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:${PORT:-8080}:8080"]
    healthcheck:
      <<: *checks
      test: [CMD, curl, --fail, --silent, "http://api-server:8080/api/v2/monitor/health"]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *checks
      test: [CMD, airflow, jobs, check, --job-type, DagProcessorJob, --local]

  scheduler:
    <<: *scheduler
    profiles: [local]  # the default, set in .env
    depends_on:
      api-server: {condition: service_healthy}

  celery-scheduler:
    <<: *scheduler
    profiles: [celery]
    environment: *celery-settings
    depends_on: &cluster
      api-server: {condition: service_healthy}
      redis: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  worker:
    <<: *airflow
    profiles: [celery]
    command: [airflow, celery, worker]
    deploy: {replicas: 2}
    environment:
      <<: *celery-settings
      DUMB_INIT_SETSID: "0"  # lets running tasks finish when the container stops
    depends_on: *cluster
    healthcheck:
      <<: *checks
      test:
        - CMD-SHELL
        - >-
          celery --app airflow.providers.celery.executors.celery_executor.app
          inspect ping --timeout 10 --destination "celery@$$HOSTNAME"

  redis:
    image: redis:7.2
    profiles: [celery]
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, redis-cli ping | grep PONG]
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    profiles: [celery]
    # The file and volume servers ask for no key, so they listen inside the container only.
    command: >-
      server -ip=127.0.0.1 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -master.volumePreallocate=false -master.volumeSizeLimitMB=256
    environment:
      AWS_ACCESS_KEY_ID: drift
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make .env}
    volumes: ["s3:/data"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://s3:8333/healthz"]
    restart: unless-stopped

  bucket:
    <<: *airflow
    profiles: [celery]
    command:
      - python
      - -c
      - |
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
        store = S3Hook("object_store")
        if not store.check_for_bucket("drift"):
            store.create_bucket("drift")
    environment: *celery-settings
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      s3: {condition: service_healthy}
    restart: "no"

configs:
  history-database:
    content: |
      create role drift login password '${HISTORY_PASSWORD:?run make .env}';
      create database drift owner drift;

volumes:
  logs:
  postgres:
  s3:
