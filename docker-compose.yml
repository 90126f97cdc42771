# A centre with one service to a container, and one node that runs its tasks on this
# machine's Docker. See "With Docker Compose" in docs/operating.md.
version: "2.4"

x-centre: &centre
  image: skerry:local
  restart: unless-stopped
  depends_on: [nats]
  environment: &settings
    SKERRY_NATS: nats://nats:4222
    SKERRY_POSTGRES: postgres://skerry:${POSTGRES_PASSWORD:-skerry}@postgres:5432/skerry?sslmode=disable

services:
  nats:
    image: nats:2.15
    restart: unless-stopped
    command: [--config, /etc/skerry/nats.conf]
    volumes:
      - ./examples/nats.conf:/etc/skerry/nats.conf:ro
      - nats:/data

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: skerry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-skerry}
    volumes:
      - postgres:/var/lib/postgresql/data

  api:
    <<: *centre
    build: .
    command: [skerry, server, --services, api, --data-dir, /data, --join-token-file, /join/token]
    environment:
      <<: *settings
      SKERRY_CONFIG: /data/config.yaml
      # For agents on other machines, set ADVERTISE to https://THIS-MACHINE:7400.
      SKERRY_ADVERTISE: https://api:7400,${ADVERTISE:-https://127.0.0.1:7400}
    ports: ["7400:7400"]
    volumes:
      - api:/data
      - join:/join
    healthcheck:
      test: [CMD, skerry, get, apps]
      interval: 3s
      retries: 40

  placement:
    <<: *centre
    command: [skerry, server, --services, placement]

  reconciler:
    <<: *centre
    command: [skerry, server, --services, reconciler]

  ingest:
    <<: *centre
    command: [skerry, server, --services, ingest]

  labeller:
    <<: *centre
    command: [skerry, server, --services, labeller]

  agent:
    image: skerry:local
    restart: unless-stopped
    depends_on:
      api: {condition: service_healthy}
    # In a container of its own the agent cannot isolate tasks. docs/operating.md says what it would need.
    command: [skerry-agent, --join-file, /join/token, --site, local, --host, compose, --data-dir, /data, --network, shared, --isp, "local,public=127.0.0.1"]
    volumes:
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - agent:/data
      - join:/join:ro

volumes:
  nats:
  postgres:
  api:
  agent:
  join:
