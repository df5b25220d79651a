# Build from the top of the repository; docs/deployment.md has the commands.
ARG LAUNCHER_IMAGE=scratch

FROM apache/beam_python3.14_sdk:2.79.0 AS beam
# hadolint ignore=DL3006
FROM ${LAUNCHER_IMAGE} AS launcher

FROM python:3.14.8-slim-trixie AS worker
# Numba keys its cache by processor, so the builder and the workers must name the same one: any x86 with AVX2.
ENV NUMBA_CPU_NAME=x86-64-v3 \
    NUMBA_CPU_FEATURES=+avx2,+fma \
    NUMBA_CACHE_DIR=/opt/signbeam/kernels \
    OMP_NUM_THREADS=1 \
    OPENBLAS_NUM_THREADS=1 \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
COPY --from=beam /opt/apache/beam /opt/apache/beam
WORKDIR /opt/signbeam
COPY requirements.txt ./
RUN pip install --no-cache-dir --no-deps -r requirements.txt
COPY pyproject.toml README.md LICENSE source/
COPY signbeam source/signbeam
COPY transforms source/transforms
COPY pipeline source/pipeline
COPY deploy/compile_kernels.py ./
# Numba passes over a cache that it cannot write to, and a pod may run as any user.
RUN pip install --no-cache-dir --no-deps ./source \
    && pip check \
    && python compile_kernels.py \
    && chmod -R a+rwX "$NUMBA_CACHE_DIR"
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM worker AS dataflow
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY deploy/dataflow/launch.py ./
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/opt/signbeam/launch.py
