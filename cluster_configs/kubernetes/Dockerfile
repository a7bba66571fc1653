# From the repository's root: docker build -f cluster_configs/kubernetes/Dockerfile -t daskfcm .
FROM python:3.14-slim
COPY pyproject.toml README.md /src/
COPY daskfcm /src/daskfcm
RUN pip install --no-cache-dir "/src[all]" && useradd --create-home --uid 1000 dask
USER 1000
WORKDIR /home/dask
