"""The command `moorage schema`."""

import sys

EXAMPLES = ("moorage schema > .moorage-schema.json",)


def schema() -> None:
    """Print a JSON Schema of Moorage's kinds, for editors."""
    from moorage.install.editor_schema import schema_text

    sys.stdout.write(schema_text())
