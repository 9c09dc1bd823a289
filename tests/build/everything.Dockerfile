# Rendered by repromatrix. `repromatrix render` writes it with its context, for a plain `docker build`.
# step: base
FROM nvidia/cuda:12.1.1-base-ubuntu22.04
USER root
LABEL org.repromatrix.kind=environment
ENV PATH=/opt/env/bin:$PATH:/opt/repromatrix LANG=C.UTF-8
COPY tools/ /opt/repromatrix/
WORKDIR /repro

# step: compiler
RUN rm -rf /usr/local/cuda*/compat \
 && with-site provide-compiler

# step: python
RUN with-site provide-python 3.11 \
 && with-site provide-compiler headers
RUN with-site uv pip list --format=freeze > /opt/repromatrix/inherited.txt \
 && sed -n '--expression=/^numpy==/p' /opt/repromatrix/inherited.txt > /opt/repromatrix/kept.txt

# step: torch
RUN with-site uv pip install \
    --constraints=/opt/repromatrix/kept.txt \
    --default-index=https://torch.test/cu121 \
    -- torch==2.1.0 \
 && { python /opt/repromatrix/warm-imports.py torch || true; }

# step: system packages
RUN with-site system-install git

# step: python
RUN with-site uv pip install \
    --constraints=/opt/repromatrix/kept.txt \
    --default-index=https://index.test/simple \
    -- pip \
 || python -m ensurepip --default-pip

# step: packages
ARG RESOLVED_IN_RUN=1234
RUN printf '%s\n' torch==2.1.0 > /opt/repromatrix/constraints.txt \
 && with-site uv pip install --constraints=/opt/repromatrix/constraints.txt \
    --constraints=/opt/repromatrix/kept.txt \
    --default-index=https://index.test/simple \
    -- six==1.16.0 'attrs<24' \
 && { python /opt/repromatrix/warm-imports.py six attrs || true; }

# step: extra
RUN with-site uv pip install \
    --constraints=/opt/repromatrix/kept.txt \
    --default-index=https://index.test/simple \
    --exclude-newer=2024-01-01T00:00:00Z \
    -- 'it'"'"'s'

# step: packages
RUN with-site uv pip uninstall -- triton

# step: files
COPY files/ /repro/

# step: setup
COPY setup/ /opt/repromatrix/setup/
RUN PIP_INDEX_URL=https://index.test/simple UV_DEFAULT_INDEX=https://index.test/simple with-site bash -eo pipefail /opt/repromatrix/setup/start.sh

# Last, because the classic builder never finds this instruction, or any after it, in its cache.
ENTRYPOINT []
