FROM python:3.11-slim

COPY pyproject.toml README.md /source/
COPY consigne /source/consigne
COPY engine /source/engine
COPY models /source/models
COPY resolvers /source/resolvers
COPY schema /source/schema
RUN python -m pip install --no-cache-dir "/source[ai]" && rm -r /source && install -d -o nobody /data

# Your agents go in /app. The default SQLite file, its admin token and the outbox are under /data.
USER nobody
WORKDIR /data
VOLUME /data
ENV CONSIGNE_HOST=0.0.0.0 CONSIGNE_PORT=8000 CONSIGNE_LOG_FORMAT=json PYTHONPATH=/app PYTHONUNBUFFERED=1
EXPOSE 8000
HEALTHCHECK --interval=10s CMD python -c "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(f'http://127.0.0.1:{os.environ[\"CONSIGNE_PORT\"]}/healthz')"
ENTRYPOINT ["consigne"]
CMD ["serve"]
