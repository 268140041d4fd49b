# Publishes the image, the chart and the wheel for a tag such as v0.1.0. CONTRIBUTING.md says what it needs.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    steps:
    - uses: actions/checkout@v4
    - name: The tag is the package's version
      run: grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" pyproject.toml
    - run: .ci/run

  image-and-chart:
    needs: test
    runs-on: ubuntu-24.04
    environment: release
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
    - uses: actions/checkout@v4
    - uses: docker/setup-qemu-action@v3
    - uses: docker/setup-buildx-action@v3
    - name: Log in
      env:
        REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
        REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        for tool in docker "helm registry"; do
          printf %s "$REGISTRY_PASSWORD" | $tool login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin
        done
    - name: Publish the image
      run: docker buildx build --platform linux/amd64,linux/arm64 --tag "$REGISTRY/moorage:${GITHUB_REF_NAME#v}" --push .
    - name: Publish the chart, with that image as its default
      run: |
        sed -i "s|^image: .*|image: $REGISTRY/moorage:${GITHUB_REF_NAME#v}|" chart/values.yaml
        helm package chart --destination dist
        helm push dist/moorage-*.tgz "oci://$REGISTRY/charts"

  wheel:
    needs: test
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
    - uses: actions/checkout@v4
    - run: pipx run build
    - uses: pypa/gh-action-pypi-publish@release/v1
