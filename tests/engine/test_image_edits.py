"""Where an image goes when an override changes its registry."""

import pytest

from moorage.model.api.overrides import ImageEdit

MIRROR = "mirror.example.com"


@pytest.mark.parametrize(
    ("image", "edit", "result"),
    [
        ("redis:7", {"registry": MIRROR}, f"{MIRROR}/library/redis:7"),
        ("docker.io/redis:7", {"registry": MIRROR}, f"{MIRROR}/library/redis:7"),
        ("index.docker.io/redis", {"registry": f"{MIRROR}/hub"}, f"{MIRROR}/hub/library/redis"),
        ("docker.io/library/redis:7", {"registry": MIRROR}, f"{MIRROR}/library/redis:7"),
        ("bitnami/redis:7", {"registry": MIRROR}, f"{MIRROR}/bitnami/redis:7"),
        ("quay.io/redis:7", {"registry": MIRROR}, f"{MIRROR}/redis:7"),
        ("redis:7", {"registry": "docker.io"}, "docker.io/redis:7"),
        ("redis:7", {"registry": "docker.io/acme"}, "docker.io/acme/redis:7"),
        ("docker.io/redis:7", {"registry": ""}, "redis:7"),
        ("redis:7", {"tag": "8"}, "redis:8"),
        ("redis:7", {"registry": MIRROR, "repository": "cache"}, f"{MIRROR}/cache:7"),
        ("redis:7", {"registry": MIRROR, "repository": "cache", "mode": "IfAbsent"}, f"{MIRROR}/library/redis:7"),
        ("docker.io/redis:7", {"registry": MIRROR, "mode": "IfAbsent"}, "docker.io/redis:7"),
        ("docker.io/redis:7", {"registry": ".example.com", "mode": "Append"}, "docker.io.example.com/library/redis:7"),
        ("redis:7", {"registry": MIRROR, "repository": "-arm", "mode": "Append"}, f"{MIRROR}/library/redis-arm:7"),
    ],
)
def test_a_short_name_gets_its_library_when_it_leaves_docker_hub(image, edit, result):
    assert ImageEdit(**edit).applied(image) == result
