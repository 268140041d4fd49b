"""Where each calendar of the reservations comes from. A feed's address is a secret, and appears in no message."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from moorage.model.api.inputs import Inputs
from moorage.model.api.reservations import Reservation
from moorage.model.calendars.feeds import MAX_FEED_BYTES, text_of
from moorage.model.calendars.windows import Window
from moorage.model.core.errors import FieldError, Problem
from moorage.model.core.objects import Manifest, Ref, dig


def gather(inputs: Inputs, objects: Mapping[Ref, Manifest], *, from_files: bool) -> list[Problem]:
    """Puts the calendars that are at hand into the inputs, and the addresses of the others."""
    problems = []
    for reservation, index, window in _calendar_windows(inputs):
        try:
            found = _source(reservation, window, objects, from_files=from_files)
            if isinstance(found, str):
                inputs.feeds[reservation.ref, index] = re.sub("^webcals?:", "https:", found)
            else:
                text_of(found)
                inputs.calendars[reservation.ref, index] = found
        except FieldError as fault:
            field = "urlSecretRef" if window.url_secret_ref else "calendar"
            problems += reservation.manifest.problems(fault.under("spec", "windows", index, field))
    return problems


def _calendar_windows(inputs: Inputs) -> Iterator[tuple[Reservation, int, Window]]:
    for reservation in inputs.reservations.values():
        yield from ((reservation, i, window) for i, window in enumerate(reservation.spec.windows) if window.is_calendar)


def _source(
    reservation: Reservation, window: Window, objects: Mapping[Ref, Manifest], *, from_files: bool
) -> bytes | str:
    namespace, given = reservation.ref.namespace, (window.calendar or "").strip()
    if named := window.url_secret_ref:
        if named.namespace not in (None, namespace):
            raise FieldError("the Secret must be in the reservation's namespace", "Move it there.")
        given = _value(objects, Ref(namespace, named.name, "Secret", ""), named.key).decode(errors="replace").strip()
    if re.match("(https?|webcals?)://", given):
        return given
    if named or "://" in given:
        raise FieldError("the address is not one of HTTP", "Start it with https://.")
    if found := re.fullmatch("configmap:([^/]+)/(.+)", given):
        return _value(objects, Ref(namespace, found[1], "ConfigMap", ""), found[2])
    if not from_files:
        raise FieldError("a hub reads no files", "Use configmap:NAME/KEY, or an address.")
    # Names on disk are UTF-8, whatever the locale says.
    path = Path(reservation.manifest.origin.file).parent / os.fsdecode(given.encode())
    try:
        with path.open("rb") as file:
            return file.read(MAX_FEED_BYTES + 1)
    except (OSError, ValueError):
        raise FieldError(f"cannot read {path}", "The path starts from the folder of this file.") from None


def _value(objects: Mapping[Ref, Manifest], ref: Ref, key: str) -> bytes:
    body, step = objects[ref].body if ref in objects else {}, key.replace("~", "~0").replace("/", "~1")
    plain, coded = ("stringData", "data") if ref.kind == "Secret" else ("data", "binaryData")
    try:
        if isinstance(text := dig(body, f"/{plain}/{step}"), str):
            return text.encode()
        return base64.b64decode(dig(body, f"/{coded}/{step}"))
    except (TypeError, ValueError):
        raise FieldError(f'there is no {ref} with the key "{key}"', "Add it to the inputs.") from None
