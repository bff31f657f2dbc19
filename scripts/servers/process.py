"""The life of one server process: start, wait until ready, stop, kill, start again."""

import fcntl
import os
import secrets
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from scripts.programs import SetupError

HOST = "127.0.0.1"
# Below the ephemeral range, where a client's socket could take the port of a restarting server.
PORTS = range(20_000, 32_000)
START_SECONDS = 120
STOP_SECONDS = 30

_handed_out: set[int] = set()


def free_port() -> int:
    """Return a loopback port that nothing listens on, and never the same one twice."""
    while True:
        port = secrets.choice(PORTS)
        if port not in _handed_out and is_free(port):
            _handed_out.add(port)
            return port


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def wait_until(check: Callable[[], bool], seconds: float) -> bool:
    """Poll until the check holds, and say whether it did in time."""
    deadline = time.monotonic() + seconds
    while not check():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Server(ABC):
    """A server that keeps its data, log and pid file in one folder.

    The process holds a lock on its pid file for as long as it lives. So a later command can find
    it, and a pid that the system has since given to another process is never signalled.
    """

    name: ClassVar[str]

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.folder = folder.resolve()
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._pid_file = self.folder / "pid"
        self._log_file = self.folder / "server.log"
        self._log_start = 0
        self._child: subprocess.Popen[bytes] | None = None

    @staticmethod
    @abstractmethod
    def install() -> None:
        """Install what the server needs, or raise SetupError."""

    @abstractmethod
    def _prepare(self) -> None:
        """Write the server's files. Called before the first start only."""

    @abstractmethod
    def _command(self) -> list[str]:
        """Return the command that runs the server in the foreground."""

    @abstractmethod
    def _is_ready(self) -> bool:
        """Say whether the server takes requests."""

    @property
    def running(self) -> bool:
        try:
            with self._pid_file.open() as pid_file:
                fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @property
    def pid(self) -> int:
        return int(self._pid_file.read_text())

    def log(self) -> str:
        """Return what the server has printed since it was last started."""
        return self._log_file.read_bytes()[self._log_start :].decode(errors="replace")

    def start(self, *, detached: bool = False) -> Self:
        """Start on the data in the folder, unless running, and wait until ready.

        A detached server outlives the terminal and the process group that started it.
        """
        if self.running:
            return self
        if not is_free(self.port):
            raise SetupError(
                f"{self.name} cannot start: another program is listening on {self.address}"
            )
        if self._child is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._prepare()
        self._launch(detached)
        try:
            self._await_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shut down cleanly, and kill the server if it will not."""
        if not self._end(signal.SIGTERM):
            self.kill()

    def kill(self) -> None:
        """End the server at once, as a crash would."""
        self._end(signal.SIGKILL)

    def restart(self) -> None:
        """Stop if running, and start again on the same port and data."""
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _launch(self, detached: bool) -> None:
        command = self._command()
        with self._pid_file.open("w") as pid_file, self._log_file.open("ab") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                start_new_session=detached,
            )
            pid_file.write(str(self._child.pid))

    def _await_ready(self) -> None:
        settled = wait_until(lambda: not self.running or self._is_ready(), START_SECONDS)
        if not (settled and self.running):
            raise SetupError(f"{self.name} did not start. {self._log_file}:\n{self.log()[-2000:]}")

    def _end(self, ending: signal.Signals) -> bool:
        if self.running:
            with suppress(ProcessLookupError):
                os.kill(self.pid, ending)
        ended = wait_until(lambda: not self.running, STOP_SECONDS)
        if ended and self._child:
            self._child.wait()
        return ended
