"""How a cluster is reached."""

from moorage.model.core.decoding import Strict


class SecretRef(Strict, frozen=True):
    namespace: str
    name: str


class Connection(Strict, frozen=True):
    context: str | None = None
    secret_ref: SecretRef | None = None
    local: bool = False


class MemberConnection(Connection, frozen=True):
    """With `pull`, the hub dials nothing, and a `context` serves only the commands that a person runs."""

    pull: bool = False
