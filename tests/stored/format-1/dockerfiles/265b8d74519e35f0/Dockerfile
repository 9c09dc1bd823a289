# Rendered by repromatrix. `repromatrix render` writes it with its context, for a plain `docker build`.
# step: base
FROM repromatrix.test/debian:12
USER root
LABEL org.repromatrix.kind=environment
ENV PATH=/opt/env/bin:$PATH:/opt/repromatrix LANG=C.UTF-8
COPY tools/ /opt/repromatrix/
WORKDIR /repro
ARG REBUILD

# step: python
RUN with-site provide-python any

# step: packages
RUN with-site uv pip install \
    -- flask==3.0.0 werkzeug==3.0.0 \
 && { python /opt/repromatrix/warm-imports.py flask werkzeug || true; }
