# From the repository's root: docker build -f deploy/Dockerfile -t rq-prio .
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY lua lua
COPY rq_prio rq_prio
RUN python -m venv /opt/rqprio && /opt/rqprio/bin/pip install --no-cache-dir ".[web]"

FROM python:3.13-slim
COPY --from=build /opt/rqprio /opt/rqprio
WORKDIR /app
COPY deploy/handler.py ./
ENV PATH=/opt/rqprio/bin:$PATH PYTHONPATH=/app PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --user-group rqprio
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
ENTRYPOINT ["rqprio"]
CMD ["--help"]
