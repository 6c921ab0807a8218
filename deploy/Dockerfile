# The image for deploy/kuberay.yaml. From the checkout's root:  docker build --file deploy/Dockerfile --tag IMAGE .
FROM python:3.14-slim
# KubeRay's health probes call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -r /var/lib/apt/lists/*
COPY pyproject.toml README.md /source/
COPY kpray /source/kpray
COPY sweeps /source/sweeps
RUN pip install --no-cache-dir '/source[cluster]'
