# A server, two workers and PostgreSQL. docs/operations.md says how to start it.
x-consigne: &consigne
  build: .
  environment:
    CONSIGNE_DB: postgresql://consigne@database:5432/consigne
    CONSIGNE_TOKEN: ${CONSIGNE_TOKEN:?Set it to a long random text}
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random text}
  env_file:
    - path: .env
      required: false
  volumes:
    - ${AGENTS_FOLDER:-./examples}:/app:ro
    - data:/data
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  # Longer than CONSIGNE_GRACE_SECONDS, so that calls in flight are recorded before Docker kills the process.
  stop_grace_period: 45s

services:
  server:
    <<: *consigne
    command: serve ${APP:-} --no-worker
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *consigne
    command: worker ${APP:-}
    healthcheck:
      disable: true
    deploy:
      replicas: 2

  database:
    image: postgres:15
    environment:
      POSTGRES_USER: consigne
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to a long random text}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the image's first-start server does not accept.
      test: pg_isready --host 127.0.0.1 --username consigne
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  database:
