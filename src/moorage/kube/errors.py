"""How talking to a server fails. No message holds a credential or the content of a Secret."""


class KubeError(Exception):
    """Nothing can be concluded about what the server holds, unless a subclass says so."""


class ConfigError(KubeError):
    def __init__(self, file: str, cause: str, remedy: str, line: int = 0) -> None:
        super().__init__(f"{cause}. {remedy}")
        self.file, self.line, self.cause, self.remedy = file, line, cause, remedy


class UnreachableError(KubeError):
    """No answer came. A write may have been carried out all the same."""


class ApiError(KubeError):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message or f"{reason} (HTTP {status})")
        self.status, self.reason = status, reason

    @property
    def is_lasting(self) -> bool:
        """Whether the same request would be refused again."""
        return self.status in (400, 401, 403, 405, 413, 415, 422)


class NotServedError(KubeError):
    """The server does not know the kind."""
