# From the top of the repository: docker build -f deploy/Dockerfile -t delirium-cds .
ARG BASE=python:3.13-slim-trixie

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1
WORKDIR /src
COPY requirements.lock .
RUN python -m venv /opt/delirium-cds \
 && /opt/delirium-cds/bin/pip install --require-hashes --requirement requirements.lock
COPY . .
RUN /opt/delirium-cds/bin/pip install --no-deps .

FROM ${BASE}
COPY --from=build /opt/delirium-cds /opt/delirium-cds
# A volume mounted here, for SQLite, takes this owner.
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/delirium-cds
ENV PATH=/opt/delirium-cds/bin:$PATH
WORKDIR /etc/delirium-cds
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", \
  "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["delirium-cds"]
CMD ["serve", "--config=config.toml", "--host=0.0.0.0", "--port=8000", "--workers=2"]
