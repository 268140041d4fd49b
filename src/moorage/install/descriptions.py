"""Looks up the sentence that describes a kind or a field, in `descriptions.yaml`."""

from functools import cache
from importlib.resources import files

from moorage.sources.yaml_reader import read_documents


def describe(name: str, holder: type | None = None) -> str:
    """`holder` is the class that has the field."""
    texts = _texts()
    return (holder and texts.get(f"{holder.__name__}.{name}")) or texts[name]


@cache
def _texts() -> dict[str, str]:
    return dict(next(read_documents(files(__package__).joinpath("descriptions.yaml").read_text(encoding="utf-8"))))
