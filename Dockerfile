# Any base will do that has Python 3.11 or later with venv.
ARG BASE=python:3.11-slim
FROM $BASE
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY src /source/src
RUN python3 -m venv /opt/moorage \
    && /opt/moorage/bin/pip install --no-cache-dir -c /source/requirements.lock /source \
    && rm -r /source
# Credential plugins keep their caches at home, and /tmp is all that the pods may write to.
ENV PATH=/opt/moorage/bin:/usr/local/bin:/usr/bin:/bin HOME=/tmp
USER 65532
ENTRYPOINT ["moorage"]
