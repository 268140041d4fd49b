"""Kubeconfig files, read and merged by kubectl's rules."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec.structs import replace

from moorage.kube.errors import ConfigError

_IN_POD = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_MAX_BYTES = 32 * 2**20
_CHUNK = 2**16
_MAX_VALUES = 500_000
_MAX_DEPTH = 100
_SLIPS = (
    ("\xa0".encode(), "Replace the non-breaking spaces with ordinary ones."),
    (b"\n\t", "Indent with spaces, not tabs."),
)
T = TypeVar("T")


class _Loader(yaml.CSafeLoader):
    """Every scalar but null stays text, so that a context named 1.10 or `no` keeps its name."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    # Without one, a tagged node is built as its plain form.
    yaml_constructors = {"tag:yaml.org,2002:null": yaml.SafeLoader.construct_yaml_null}


class _Entry(msgspec.Struct, frozen=True, rename="kebab"):
    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # The fields are credentials.


class Server(_Entry, frozen=True):
    server: str = ""
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: str = ""
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] = []

    @property
    def is_unverified(self) -> bool:
        return _is_true(self.insecure_skip_tls_verify)


class Plugin(_Entry, frozen=True, rename="camel"):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[dict[str, str], ...] = ()
    install_hint: str = ""
    provide_cluster_info: str = ""
    interactive_mode: str = "IfAvailable"

    @property
    def wants_cluster(self) -> bool:
        return _is_true(self.provide_cluster_info)


class User(_Entry, frozen=True):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    acts_as: str = msgspec.field(default="", name="as")
    as_groups: tuple[str, ...] = ()
    as_uid: str = ""
    exec: Plugin | None = None
    auth_provider: dict[str, Any] | None = None


class _Context(_Entry, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


@dataclass(frozen=True)
class Access:
    """All that it takes to reach one server. Paths in it are absolute."""

    file: str
    server: Server
    user: User
    namespace: str = ""


@dataclass
class Kubeconfig:
    """The first file to set a name, or the current context, wins."""

    files: list[str] = field(default_factory=list)
    current: str = ""
    _entries: dict[tuple[str, str], tuple[str, object]] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> "Kubeconfig":
        """A file that is named outright must exist. Those in KUBECONFIG need not."""
        config = cls()
        for candidate in _paths(path):
            try:
                with candidate.open("rb") as file:
                    # One read of the most that is allowed would ask for that much memory.
                    chunks = islice(iter(partial(file.read, _CHUNK), b""), _MAX_BYTES // _CHUNK + 1)
                    config.add(b"".join(chunks), str(candidate))
            except OSError as error:
                cause = f"cannot read it: {(error.strerror or '').lower()}"
                raise ConfigError(str(candidate), cause, "Check --kubeconfig and KUBECONFIG.") from None
        return config

    def add(self, data: bytes, file: str) -> None:
        document = _parse(data, file)
        self.files.append(file)
        self.current = self.current or str(document.get("current-context") or "")
        for section in ("cluster", "user", "context"):
            for entry in _convert(document.get(f"{section}s", []), list[dict[str, Any]], file, f"{section}s"):
                self._entries.setdefault((section, str(entry.get("name"))), (file, entry.get(section, {})))

    @property
    def contexts(self) -> list[str]:
        return [name for section, name in self._entries if section == "context"]

    def access(self, context: str | None = None) -> Access:
        """With no name and no current context, a pod's own service account."""
        name = context or self.current
        if not name:
            return in_pod(self.files)
        file, chosen = self._entry("context", name, _Context)
        server_file, server = self._entry("cluster", chosen.cluster, Server)
        user_file, user = self._entry("user", chosen.user, User) if chosen.user else (file, User())
        if not server.server:
            raise ConfigError(server_file, f'the cluster "{chosen.cluster}" has no server', "Add its address.")
        if user.auth_provider is not None:
            remedy = "Use an exec plugin, such as kubelogin."
            raise ConfigError(user_file, f'the user "{chosen.user}" has an auth-provider, which is not read', remedy)
        server = replace(server, **_absolute(server, server_file, ["certificate_authority"]))
        user = replace(user, **_absolute(user, user_file, ["token_file", "client_certificate", "client_key"]))
        if user.exec and os.sep in user.exec.command:
            user = replace(user, exec=replace(user.exec, **_absolute(user.exec, user_file, ["command"])))
        return Access(file, server, user, chosen.namespace)

    def _entry(self, section: str, name: str, kind: type[T]) -> tuple[str, T]:
        if (section, name) not in self._entries:
            remedy = "Check --kubeconfig and KUBECONFIG; `kubectl config view` shows what they hold."
            raise ConfigError(", ".join(self.files) or "kubeconfig", f'there is no {section} "{name}"', remedy)
        file, raw = self._entries[section, name]
        return file, _convert(raw, kind, file, f'the {section} "{name}"')


def _paths(path: str | os.PathLike[str] | None) -> list[Path]:
    listed = [Path(entry) for entry in os.environ.get("KUBECONFIG", "").split(os.pathsep) if entry]
    return (
        [Path(path)] if path else [p for p in dict.fromkeys(listed or [Path.home() / ".kube" / "config"]) if p.exists()]
    )


def reloading(path: Path | None) -> Callable[[], Kubeconfig]:
    """Gives the kubeconfig as it is now, and parses it only when a file has changed."""
    load = lru_cache(maxsize=1)(lambda stamps: Kubeconfig.load(path))
    return lambda: load(tuple((found, found.stat().st_mtime_ns) for found in _paths(path) if found.exists()))


@lru_cache(maxsize=1024)  # It is asked for at each plan, and at each reading of a shard.
def untrusted_access(data: bytes, origin: str) -> Access:
    """A kubeconfig from somebody who must not be able to run programs or read files here."""
    config = Kubeconfig()
    config.add(data, origin)
    if not config.current and len(config.contexts) != 1:
        raise ConfigError(origin, "the kubeconfig has no current context", "Set current-context.")
    access = config.access(config.current or config.contexts[0])
    user = access.user
    if (
        user.exec
        or user.token_file
        or user.client_certificate
        or user.client_key
        or access.server.certificate_authority
    ):
        raise ConfigError(origin, "this kubeconfig runs a program or names a file", "Use a token, or inline data.")
    return access


def in_pod(files: Iterable[str] = ()) -> Access:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not host or not (_IN_POD / "token").exists():
        remedy = "Run `kubectl config use-context`, or check --kubeconfig and KUBECONFIG."
        raise ConfigError(", ".join(files) or "kubeconfig", "there is no current context", remedy)
    address = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Access(
        str(_IN_POD),
        Server(server=address, certificate_authority=str(_IN_POD / "ca.crt")),
        User(token_file=str(_IN_POD / "token")),
        (_IN_POD / "namespace").read_text().strip(),
    )


def _parse(data: bytes, file: str) -> dict[str, Any]:
    if len(data) > _MAX_BYTES:
        raise ConfigError(file, f"the kubeconfig passes the limit of {_MAX_BYTES // 2**20} MiB", "Split it.")
    cause = f"the kubeconfig passes the limit of {_MAX_DEPTH} levels or {_MAX_VALUES:,} values, aliases included"
    too_large = ConfigError(file, cause, "Split it, or remove its aliases.")
    try:
        _check_size(data)
        document = _without_nulls(yaml.load(data, _Loader))
    except yaml.reader.ReaderError:
        cause = "the kubeconfig is not UTF-8, or holds a control character"
        raise ConfigError(file, cause, "Save it as plain UTF-8 text.") from None
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):  # Some builds of libyaml notice it first.
            raise too_large from None
        # The library's own message quotes the line, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        remedy = next((remedy for sign, remedy in _SLIPS if sign in data), "Check its indentation and quotes.")
        raise ConfigError(file, "the kubeconfig is not YAML", remedy, line) from None
    except RecursionError:
        raise too_large from None
    if document and not isinstance(document, dict):
        raise ConfigError(file, "this is not a kubeconfig", "Check --kubeconfig and KUBECONFIG.")
    return document or {}


def _check_size(data: bytes) -> None:
    """Before it is built: libyaml's builder overflows the C stack on deep nesting."""
    total, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = _MAX_VALUES  # An alias inside its own anchor has no end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            total += 1
            sizes[anchor] = total - before
        else:
            total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if total > _MAX_VALUES or len(opened) > _MAX_DEPTH:
            raise RecursionError


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _without_nulls(v) for k, v in value.items() if k == "value" or v not in ("", None)}
    return [_without_nulls(entry) for entry in value] if isinstance(value, list) else value or ""


def _convert(raw: object, kind: type[T], file: str, subject: str) -> T:
    try:
        return msgspec.convert(raw, kind)
    except msgspec.ValidationError as error:
        raise ConfigError(file, f"{subject}: {error}", "Correct it.") from None


def _absolute(entry: _Entry, file: str, fields: Iterable[str]) -> dict[str, str]:
    folder = Path(file).absolute().parent
    return {name: str(folder / path) for name in fields if (path := getattr(entry, name))}


def _is_true(text: str) -> bool:
    return text.lower() in ("true", "yes", "y", "on")
