name: delirium-cds

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}
  stop_grace_period: 40s

services:
  proxy:
    <<: *confined
    image: caddy:2.11-alpine
    user: "10002:10002"
    # The image's program does not start without it, whatever the port.
    cap_add: [NET_BIND_SERVICE]
    ports: ["443:8443"]
    environment:
      CDS_PORT: "8443"
      CDS_CERT: /run/secrets/tls.crt
      CDS_KEY: /run/secrets/tls.key
      CDS_UPSTREAM: cds:8000
      XDG_CONFIG_HOME: /tmp
      XDG_DATA_HOME: /tmp
    secrets: [tls.crt, tls.key]
    volumes: ["../Caddyfile:/etc/caddy/Caddyfile:ro"]
    tmpfs: ["/tmp:size=16m"]
    networks: [front]
    depends_on: [cds]

  cds: &cds
    <<: *confined
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    # libpq ignores a password file that others can read, and Compose cannot change its owner.
    entrypoint: [sh, -ec, 'PGPASSWORD=$$(cat /run/secrets/db-password) exec delirium-cds "$$@"', sh]
    command: [serve, --config=config.toml, --host=0.0.0.0, --port=8000, --workers=2]
    secrets: [db-password]
    volumes: ["./config:/etc/delirium-cds:ro"]
    tmpfs: ["/tmp:size=64m"]
    mem_limit: 2g
    networks: [front, back]
    depends_on:
      db: {condition: service_healthy}

  # Not started by `up`: docker compose run --rm census
  census:
    <<: *cds
    profiles: [census]
    restart: "no"
    # --quiet keeps patients out of the log.
    command: [census, --config=config.toml, --quiet]
    environment: {TMPDIR: /var/lib/delirium-cds}
    # The second is on disk, and goes with the container.
    volumes: ["./config:/etc/delirium-cds:ro", /var/lib/delirium-cds]
    healthcheck: {disable: true}

  db:
    <<: *confined
    image: postgres:17-trixie
    user: postgres
    # By default a failed statement is logged with the row's contents.
    command: [postgres, -c, log_error_verbosity=terse, -c, log_min_error_statement=panic]
    environment:
      POSTGRES_PASSWORD_FILE: /run/secrets/db-admin-password
    secrets: [db-admin-password, db-password]
    volumes:
      - db:/var/lib/postgresql/data
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    tmpfs: ["/tmp:size=16m", "/var/run/postgresql:size=1m,mode=1777"]
    networks: [back]
    healthcheck:
      # Over TCP, which opens only after init.sql has run.
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 5s
      start_period: 60s

networks:
  front:
  back: {internal: true}

volumes:
  db:

secrets:
  tls.crt: {file: secrets/tls.crt}
  tls.key: {file: secrets/tls.key}
  db-password: {file: secrets/db-password}
  db-admin-password: {file: secrets/db-admin-password}
