# Three targets, built from the repository's root: `roles`, `triton` and `triton-gpu`. See docs/deploying.md.
ARG PYTHON_IMAGE=python:3.12-slim-trixie
# Its Python must be 3.11 or 3.12: Mimawari needs the first, and NumPy 1 goes no further than the second.
ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:26.09-py3

FROM ${PYTHON_IMAGE} AS wheel
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /source
COPY constraints.txt .
RUN pip install --no-cache-dir --constraint constraints.txt uv
COPY . .
RUN uv build --wheel --out-dir /dist \
    && grep -v '^nvidia-pytriton' workers/mimawari/local/triton-requirements.txt > /dist/triton.txt \
    && grep '^torch==' constraints.txt > /dist/torch.txt \
    && cp "$(command -v uv)" /dist/

FROM wheel AS installed
RUN uv venv --python python3 /opt/mimawari \
    && uv pip install --python /opt/mimawari --constraint constraints.txt /dist/*.whl
# With the base encoder built in, nothing is downloaded at run time.
RUN /opt/mimawari/bin/mimawari model build --out /opt/mimawari/bundle

FROM ${TRITON_IMAGE} AS triton
USER 0
ENV UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN --mount=from=wheel,source=/dist,target=/dist \
    /dist/uv venv --python python3 /opt/mimawari \
    && /dist/uv pip install --python /opt/mimawari --no-deps --requirements /dist/triton.txt /dist/*.whl
# The Python backend takes its packages from the first `python3` on the path.
ENV PATH=/opt/mimawari/bin:${PATH} HOME=/tmp
USER 1000:1000
EXPOSE 8000 8001 8002
# Strict readiness fails while a new bundle loads, which would take every replica out at once.
ENTRYPOINT ["tritonserver", "--model-repository=/repository/models", "--model-control-mode=poll", \
    "--repository-poll-secs=2", "--strict-readiness=false", "--exit-timeout-secs=20"]

FROM triton AS triton-gpu
USER 0
RUN --mount=from=wheel,source=/dist,target=/dist \
    /dist/uv pip install --python /opt/mimawari --constraint /dist/triton.txt --requirements /dist/torch.txt
USER 1000:1000

FROM ${PYTHON_IMAGE} AS roles
RUN apt-get update && apt-get install --yes --no-install-recommends tini && rm -r /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /var/lib/mimawari mimawari \
    && install --directory --owner 1000 --group 1000 /var/lib/mimawari /repository
COPY --from=installed /opt/mimawari /opt/mimawari
ENV PATH=/opt/mimawari/bin:${PATH} \
    MIMAWARI_HOME=/var/lib/mimawari \
    MIMAWARI_CACHE=/var/lib/mimawari/cache \
    MIMAWARI_MODEL=/opt/mimawari/bundle \
    MIMAWARI_HOST=0.0.0.0
USER 1000:1000
WORKDIR /var/lib/mimawari
# As process 1, a command with no handler for SIGTERM would ignore it.
ENTRYPOINT ["tini", "--", "mimawari"]
CMD ["--help"]
