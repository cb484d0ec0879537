# From the repository's root: docker build --file deploy/Dockerfile --tag model-quality-monitor .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY monitor monitor
RUN python -m venv /opt/monitor \
    && /opt/monitor/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS}"

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 monitor \
    && useradd --uid 10001 --gid monitor --no-create-home monitor \
    && install --directory --owner monitor /var/lib/monitor
COPY --from=build /opt/monitor /opt/monitor
ENV PATH="/opt/monitor/bin:${PATH}"
USER 10001:10001
# Mount monitor.yaml here, with `state: /var/lib/monitor/state` and `listen: 0.0.0.0:9108`.
WORKDIR /etc/monitor
VOLUME /var/lib/monitor
EXPOSE 9108
HEALTHCHECK --start-period=1m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/healthz')"]
ENTRYPOINT ["monitor"]
CMD ["run"]
