# pagemill on one machine: Postgres, an S3 server, Prefect, the runner and a CPU worker.
# `--profile gpu` adds a worker with vLLM and the NVIDIA GPUs. See docs/infra.md.
name: pagemill

x-postgres-password: &postgres-password ${POSTGRES_PASSWORD:?put it in infra/.env, see docs/infra.md}
x-prefect-auth: &prefect-auth pagemill:${PREFECT_PASSWORD:?put it in infra/.env, see docs/infra.md}
x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: pagemill
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?put it in infra/.env, see docs/infra.md}

x-image: &image
  image: pagemill:cpu
  build: {context: .., dockerfile: infra/Dockerfile}
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]

x-worker: &worker
  <<: *image
  environment:
    <<: *s3-keys
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_DEFAULT_REGION: us-east-1
    PAGEMILL_DATABASE_URL: postgresql://pagemill@postgres:5432/pagemill
    PGPASSWORD: *postgres-password
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: *prefect-auth
    PREFECT_UI_URL: http://127.0.0.1:4200
    HF_TOKEN: ${HF_TOKEN:-}
  depends_on:
    postgres: {condition: service_healthy}
    prefect: {condition: service_healthy}
    s3: {condition: service_healthy}
  stop_grace_period: 45s

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: pagemill
      POSTGRES_PASSWORD: *postgres-password
    configs:
      - {source: prefect-database, target: /docker-entrypoint-initdb.d/prefect.sql}
    volumes: [postgres:/var/lib/postgresql/data]
    ports: ["127.0.0.1:5432:5432"]
    shm_size: 1g
    healthcheck:
      # Over TCP: while the image sets the database up, a passing server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=pagemill]
      interval: 5s
      start_period: 2m

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command:
      - server
      # Its other parts ask for no password, so they stay inside the container.
      - -ip=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -volume.preStopSeconds=0
    environment: *s3-keys
    volumes: [s3:/data]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  prefect:
    <<: *image
    command: [prefect, server, start, --host=0.0.0.0, --port=4200]
    environment:
      PGPASSWORD: *postgres-password
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://pagemill@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: *prefect-auth
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/pagemill/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_UI_URL: http://127.0.0.1:4200
    depends_on:
      postgres: {condition: service_healthy}
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:4200/api/health")
      interval: 5s
      start_period: 5m

  # Starts deployed jobs when they are due, as `pagemill up` does. Run your own commands in it.
  runner:
    <<: *worker
    command: [/opt/pagemill/environment/bin/python, -P, -m, flows.runner]

  worker:
    <<: *worker
    command: [prefect, worker, start, --type=process, --pool=cpu]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: pagemill:vllm
    build: {context: .., dockerfile: infra/Dockerfile, args: {BASE: vllm}}
    # An engine takes all the GPUs, so one run at a time.
    command: [prefect, worker, start, --type=process, --pool=gpu, --limit=1]
    volumes: [models:/home/pagemill/.cache]
    shm_size: 16g
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

configs:
  prefect-database:
    content: CREATE DATABASE prefect;

volumes:
  models:
  postgres:
  s3:
