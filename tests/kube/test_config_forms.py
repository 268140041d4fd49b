import pytest

from moorage.kube.config import untrusted_access
from moorage.kube.errors import ConfigError

TEXT = """\
preferences: &shared {server: "https://a.invalid", insecure-skip-tls-verify: True}
clusters:
- name: 1.10
  cluster:
    <<: *shared
    extensions: NULL
contexts:
- name: no
  context: {cluster: 1.10, user: me, namespace: "null"}
users:
- name: me
  user: {token: !!str 0123, exec: ~}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_merges_apply_and_scalars_keep_their_spelling(encoding):
    access = untrusted_access(TEXT.replace("\n", "\r\n").encode(encoding), "k")
    found = access.server.server, access.server.is_unverified, access.user.token, access.namespace
    assert found == ("https://a.invalid", True, "0123", "null")


MERGES = "a0: &a0 {a: b}\n" + "".join(f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        pytest.param(b"[" * 100_000, "limit of 100 levels", id="deep"),
        pytest.param(MERGES.encode(), "500,000 values", id="merges"),
        (b"a: &a [*a]", "limit of 100 levels"),
        ("a:\xa0b\nc: d".encode(), "non-breaking"),
        (b"a:\n\tb: c", "not tabs"),
        ("a: é\n".encode("latin-1"), "not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_explained(data, words):
    with pytest.raises(ConfigError, match=words):
        untrusted_access(data, "k")
