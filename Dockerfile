FROM python:3.12-slim AS build
ARG EXTRAS=serve,judge,otel
COPY . /source
RUN python -m venv /opt/scout-guard \
    && /opt/scout-guard/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.12-slim
COPY --from=build /opt/scout-guard /opt/scout-guard
ENV PATH=/opt/scout-guard/bin:$PATH ORT_DISABLE_TELEMETRY=1 ANONYMIZED_TELEMETRY=False
RUN useradd --uid 10001 --create-home scout && install -d -o scout /data
USER 10001
WORKDIR /data
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health', timeout=5)"]
ENTRYPOINT ["scout-guard"]
# On this address the service starts only if SCOUT_GUARD_API_KEY is set.
CMD ["serve", "--host", "0.0.0.0"]
