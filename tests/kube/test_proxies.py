"""Which servers are reached through the environment's proxy. Nothing is contacted."""

import pytest
from yarl import URL

from moorage.kube.proxies import proxy_for

PROXY = "http://proxy.invalid:3128"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.0.0.9", "[::1]"], ["a.test"]),
        ("*.corp.test", ["a.corp.test", "a.b.corp.test:6443"], ["corp.test", "acorp.test"]),
        (".corp.test", ["a.corp.test"], ["corp.test"]),
        ("x.test, CORP.test", ["corp.test", "a.corp.test"], ["acorp.test"]),
        ("*.corp.test:443", ["a.corp.test"], ["a.corp.test:6443"]),
        ("x.test,*", ["a.test", "192.0.2.1"], []),
        ("192.0.2.7/24,2001:db8::/32", ["192.0.2.200", "[2001:db8::5]"], ["198.51.100.1", "a.test"]),
        ("192.0.2.1:6443,[2001:db8::1]:443", ["192.0.2.1:6443", "[2001:db8::1]"], ["192.0.2.1", "[2001:db8::1]:1"]),
        ("2001:db8:0::1", ["[2001:db8::1]:6443"], ["[2001:db8::2]"]),
        ("bücher.test", ["xn--bcher-kva.test", "bücher.test"], []),
        (",:443,[,a/b,2.1", [], ["a.test", "192.0.2.1"]),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    found = {host: proxy_for(URL(f"https://{host}")) for host in direct + proxied}
    assert found == dict.fromkeys(direct) | dict.fromkeys(proxied, URL(PROXY))


def test_each_scheme_has_its_variable_and_capitals_win(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://other.invalid")
    assert (proxy_for(URL("https://a.test")), proxy_for(URL("http://a.test"))) == (URL(PROXY), None)
    monkeypatch.setenv("http_proxy", "socks5://other.invalid")
    assert proxy_for(URL("http://a.test")) == URL("socks5://other.invalid")
