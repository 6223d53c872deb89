# A pagemill worker. Build it from the repository's root, on one of the bases named below or on any
# Debian or Ubuntu image that has an engine on its PATH:
#
#   docker build -f infra/Dockerfile -t pagemill:cpu .
#   docker build -f infra/Dockerfile -t pagemill:vllm --build-arg BASE=vllm .
ARG BASE=cpu

# The engines' versions are those of pagemill/engines/launch/pins/.
FROM python:3.12-slim-bookworm AS cpu
FROM vllm/vllm-openai:v0.33.0 AS vllm
FROM vllm/vllm-openai-rocm:v0.33.0 AS vllm-rocm
FROM lmsysorg/sglang:v0.5.23 AS sglang
FROM lmsysorg/sglang:v0.5.23-rocm10-mi35x AS sglang-rocm

# An engine cannot share packages with Prefect, so pagemill brings a Python of its own.
FROM cpu AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PYTHON=3.12 \
    UV_MANAGED_PYTHON=1 \
    UV_PYTHON_INSTALL_DIR=/opt/pagemill/python \
    UV_PROJECT_ENVIRONMENT=/opt/pagemill/environment \
    UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --no-install-project
COPY . .
RUN uv sync --locked --no-dev --no-editable

# hadolint ignore=DL3006
FROM ${BASE}
COPY --from=build /opt/pagemill /opt/pagemill
# Only these two commands join the PATH, so that `python` stays the engine's.
# Docker gives a new volume the owner of the folder that it covers.
RUN ln -s /opt/pagemill/environment/bin/pagemill /opt/pagemill/environment/bin/prefect /usr/local/bin/ \
    && useradd --no-log-init --create-home --uid 10001 --user-group pagemill \
    && install -d -o pagemill -g pagemill /home/pagemill/state /home/pagemill/.cache /home/pagemill/work
ENV HOME=/home/pagemill \
    PAGEMILL_HOME=/home/pagemill/state \
    HF_HOME=/home/pagemill/.cache/huggingface \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
USER 10001:10001
# An empty folder: in a Docker work pool, Prefect copies it before each run.
WORKDIR /home/pagemill/work
RUN pagemill --version
# The engines' images would start their server.
ENTRYPOINT []
CMD ["pagemill", "--help"]
