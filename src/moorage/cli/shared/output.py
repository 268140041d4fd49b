"""Prints results to standard output, and everything else to standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Protocol, TextIO

from moorage.kube.errors import ConfigError, KubeError
from moorage.model.core.errors import InputError, MoorageError, Problem
from moorage.report.text import Line, Span, counted, plain, printable, printable_json

_MOST_PROBLEMS = 100
_PATIENCE_SECONDS = 1


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    if not stream.isatty():
        stream.write("".join(f"{plain(line)}\n" for line in lines))
        stream.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True, highlight=False)
    for line in lines:
        console.print(Text.assemble(*((printable(span.text), span.style) for span in line)))


def tell(text: str, style: str = "") -> None:
    show([[Span(text, style)]], sys.stderr)


def show_data(data: object, *, as_yaml: bool) -> None:
    if as_yaml:
        from moorage.sources.yaml_writer import write_documents

        sys.stdout.write(write_documents([data]))
    else:
        import msgspec

        # Into a buffer of Python's, since msgspec's own crashes where memory runs out.
        msgspec.json.Encoder().encode_into(data, buffer := bytearray())
        text = msgspec.json.format(buffer, indent=2)
        if not text.isascii() or b"\x7f" in text:
            text = printable_json(text.decode()).encode()
        sys.stdout.flush()
        sys.stdout.buffer.writelines((text, b"\n"))
        sys.stdout.flush()


class Shown(Protocol):
    @property
    def code(self) -> str: ...
    @property
    def message(self) -> str: ...


def warn(warnings: Iterable[Shown]) -> None:
    show(([Span("warning", "yellow"), Span(f" [{w.code}] ", "dim"), Span(w.message)] for w in warnings), sys.stderr)


def fail(error: MoorageError | KubeError) -> None:
    lines: list[Line] = []
    if isinstance(error, ConfigError):
        error = InputError([Problem(error.file, error.line, "", error.cause, error.remedy)])
    if not isinstance(error, InputError):
        show([[Span("error: ", "bold red"), Span(str(error))]], sys.stderr)
        return
    for problem in error.problems[:_MOST_PROBLEMS]:
        lines.append([Span("error: ", "bold red"), Span(str(problem._replace(remedy="")))])
        lines.append([Span(f"       {problem.remedy}", "cyan")])
    if len(error.problems) > 1:
        shown = f" The first {_MOST_PROBLEMS} are shown." if len(error.problems) > _MOST_PROBLEMS else ""
        lines.append([Span(f"{counted(len(error.problems), 'error')}.{shown}", "bold")])
    show(lines, sys.stderr)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Gives a function that says what is being done. Only a terminal shows it, and only once a run has proved long."""
    if not sys.stderr.isatty():
        yield lambda doing: None
        return
    import threading

    state, finished, started = [""], threading.Event(), time.monotonic()

    def watch() -> None:
        if not finished.wait(_PATIENCE_SECONDS):
            from rich.console import Console
            from rich.text import Text

            with Console(stderr=True).status("") as status:
                while not finished.wait(0.1):
                    status.update(Text(f"{printable(state[0])} ({time.monotonic() - started:.0f}s)"))

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield lambda doing: state.__setitem__(0, doing)
    finally:
        finished.set()
        watcher.join()


def confirm() -> None:
    """On the terminal itself, since standard input may be the pipe from `helm template`."""
    if not (sys.stdin.isatty() or sys.stderr.isatty()):
        raise MoorageError("there is no terminal to ask on. Nothing was changed. Add --yes to apply this plan.")
    with nullcontext(sys.stdin) if sys.stdin.isatty() else Path(os.ttyname(sys.stderr.fileno())).open() as terminal:
        print("Apply this plan? [y/N]: ", end="", file=sys.stderr, flush=True)
        if terminal.readline().strip().lower() not in ("y", "yes"):
            raise MoorageError("the plan was not confirmed. Nothing was changed.")
