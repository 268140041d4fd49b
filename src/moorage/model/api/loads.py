"""Where a Shard's load is read, and what was read."""

from typing import Annotated

from msgspec import Meta

from moorage.model.api.connections import Connection, SecretRef
from moorage.model.core.decoding import Lenient, Strict
from moorage.model.core.errors import FieldError
from moorage.model.core.units import Duration, Time

_Slots = Annotated[int, Meta(ge=0, le=2**31 - 1)]


def _check_pointer(path: str) -> None:
    if not path.startswith("/"):
        raise FieldError(f'"{path}" is not a JSON Pointer', "Write it like /status/used.", "path")


class StatusSource(Strict, frozen=True):
    api_version: str
    kind: str
    name: str
    path: str
    namespace: str = ""
    connection: Connection = Connection()

    def __post_init__(self) -> None:
        _check_pointer(self.path)


class Tls(Strict, frozen=True):
    ca: str = ""
    cert: str = ""
    key: str = ""


class WebSource(Strict, frozen=True):
    url: str
    tls: Tls = Tls()
    token: str = ""
    token_file: str = ""
    secret_ref: SecretRef | None = None

    def __post_init__(self) -> None:
        if not self.url.startswith(("https://", "http://")):
            raise FieldError("the address is not one of HTTP", "Start it with https://.", "url")
        if self.url.startswith("http://") and (self.token or self.token_file or self.tls.cert or self.secret_ref):
            raise FieldError("credentials are not sent in the clear", "Use https://.", "url")
        if self.secret_ref and (self.token or self.token_file or self.tls != Tls()):
            raise FieldError("credentials come from one place", "Remove tls, token and tokenFile.", "secretRef")


class MetricsSource(WebSource, frozen=True, kw_only=True):
    metric: str
    labels: dict[str, str] = {}


class EndpointSource(WebSource, frozen=True):
    path: str = "/count"

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_pointer(self.path)


class IndexSource(Strict, frozen=True):
    api_version: str
    kind: str
    connection: Connection = Connection()


class Load(Strict, frozen=True):
    status: StatusSource | None = None
    metrics: MetricsSource | None = None
    endpoint: EndpointSource | None = None
    index: IndexSource | None = None
    stale_after: Duration | None = None

    def __post_init__(self) -> None:
        if sum(source is not None for source in (self.status, self.metrics, self.endpoint, self.index)) != 1:
            raise FieldError("a load has exactly one source", "Use one of status, metrics, endpoint and index.")

    @property
    def shelf_life(self) -> int:
        return self.stale_after or 120


class LoadStatus(Lenient, frozen=True):
    """The last good report and when it was read; why the latest reading failed; and how much of it was not Moorage's.

    Pins made up to `through` are counted among the `others`.
    """

    reported: _Slots | None = None
    time: Time | None = None
    trouble: str = ""
    others: _Slots | None = None
    through: Time | None = None
