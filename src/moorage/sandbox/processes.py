"""Programs that outlive the command that started them. A pid counts only with its start time, since pids are reused."""

import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Daemon(NamedTuple):
    home: Path
    name: str

    @property
    def _pid_file(self) -> Path:
        return self.home / f"{self.name}.pid"

    @property
    def log(self) -> Path:
        return self.home / f"{self.name}.log"

    def start(self, command: Sequence[str]) -> None:
        with self.log.open("ab") as log:
            process = psutil.Popen(
                list(command), stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.home, start_new_session=True
            )
        self._pid_file.write_text(f"{process.pid} {_started(process)}")

    def find(self) -> psutil.Process | None:
        with suppress(OSError, ValueError, psutil.Error):
            pid, started = self._pid_file.read_text().split()
            process = psutil.Process(int(pid))
            if abs(_started(process) - float(started)) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                return process if Path(process.cwd()) == self.home.resolve() else None
        return None

    def last_words(self) -> str:
        lines = self.log.read_text(errors="replace").splitlines()
        return next((line for line in reversed(lines) if "rror" in line), lines[-1] if lines else "")[:400]


def _started(process: psutil.Process) -> float:
    """Since boot, so that setting the clock changes nothing."""
    return process.create_time() - psutil.boot_time()


def kill(daemons: Iterable[Daemon]) -> None:
    """An API server that is asked politely waits a minute for its watchers."""
    alive = [process for daemon in daemons if (process := daemon.find())]
    for process in alive:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    while alive:
        alive = [process for process in psutil.wait_procs(alive, timeout=0.05)[1] if not _is_dead(process)]


def _is_dead(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True
