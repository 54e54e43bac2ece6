# Untested: it has never been built.
#   docker build -f deploy/Dockerfile -t screenasr .
#   docker run -p 8765:8765 -e SCREENASR_TOKEN=... -v screenasr-models:/home/screenasr/.cache screenasr
FROM python:3.14-slim

COPY pyproject.toml README.md LICENSE requirements/toolkits.txt /source/
COPY src /source/src
COPY clients /source/clients
RUN pip install --no-cache-dir --constraint /source/toolkits.txt "/source[ray]" && useradd --create-home screenasr
USER screenasr
RUN mkdir /home/screenasr/.cache

# `ray start` does not import screenasr, which otherwise sets this.
ENV RAY_USAGE_STATS_ENABLED=0
EXPOSE 8765
HEALTHCHECK --start-period=10m CMD python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/healthz')"
CMD ["screenasr", "serve", "--host", "0.0.0.0"]
