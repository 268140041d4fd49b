FROM python:3.11-slim
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir -c /source/requirements.lock /source && rm -r /source
USER 65532
ENTRYPOINT ["moorage"]
