"""A submitted job's status, log and cancel flag, in a folder beside its output."""

import json
import os
import re
import socket
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Literal

from daskfcm.errors import DaskFCMError, blaming
from daskfcm.execution.progress import Lines, Progress
from daskfcm.redaction import redacted
from daskfcm.store.destination import resolved
from daskfcm.store.folders import state_of
from daskfcm.store.lock import is_locked
from daskfcm.urls import absolute, content_of, delete, patiently, put

_FILES = ("status.json", "log.txt", "traceback.txt", "cancel")
_OWN_START = re.compile(rb".*Z  Started as process|Traceback of a job\n|[0-9a-f]{32}$")
_SECONDS_BETWEEN_UPDATES = 1
_CANCEL_SECONDS = 60


@dataclass(frozen=True)
class Status:
    state: Literal["starting", "running", "finished", "failed", "cancelled", "interrupted"]
    step: str = ""  # the pass that it is at, or why it failed
    driver: str = ""
    token: str = ""  # of the submission; a job that was not submitted has none

    @property
    def is_active(self) -> bool:
        return self.state in ("starting", "running")


class Cancelled(BaseException):
    """Unwinds a job as Ctrl-C does."""


class Record:
    def __init__(self, output: str) -> None:
        self.output = resolved(absolute(output))
        self._folder = f"{self.output}.submitted"
        urls = (f"{self._folder}/{name}" for name in _FILES)
        self._status, self._log, self._traceback, self._cancel = urls

    def written(self) -> Status | None:
        """What the job last wrote, which a job that was killed could not correct."""
        with blaming(f"Cannot read {self._status}"):
            text = content_of(self._status)
        try:
            return Status(**json.loads(text)) if text else None
        except TypeError, ValueError:
            raise self._in_the_way(self._status) from None

    def status(self) -> Status:
        with blaming(f"Cannot read {self.output}"):
            if is_locked(self.output):
                return self.written() or Status("running")
            status, state = self.written(), state_of(self.output)
        if status and status.is_active:
            return replace(status, state="interrupted")
        if status and status.state != "finished":
            return status
        if state == "result":
            return status or Status("finished")
        if state == "unfinished":
            return Status("interrupted")
        raise DaskFCMError(f"There is no job or result at {self.output}. Check the path.")

    def log(self) -> str:
        if not self.written():
            raise DaskFCMError(f"No submitted job writes {self.output}, so there is no log.")
        with blaming(f"Cannot read {self._log}"):
            return content_of(self._log).decode()

    def cancel(self) -> Status:
        """Ask the job to stop, and wait a while for it to do so."""
        status = self.status()
        if status.is_active and not status.token:
            raise DaskFCMError(f"The run that writes {self.output} was not submitted: use Ctrl-C.")
        if status.token and (status.is_active or status.state == "interrupted"):
            with blaming(f"Cannot write {self._cancel}"):
                put(self._cancel, status.token.encode())  # a scheduler may yet start it again
        deadline = time.monotonic() + _CANCEL_SECONDS
        while status.is_active and time.monotonic() < deadline:
            time.sleep(0.3)
            status = self.status()
        return status

    def forget(self) -> None:
        """Call with the output's lock."""
        if self.written():
            self._require_own_files()
            with blaming(f"Cannot delete {self._folder}"):
                for url in (self._cancel, self._traceback, self._log, self._status):
                    delete(url)
                with suppress(OSError):
                    os.rmdir(self._folder)

    @contextmanager
    def invitation(self, token: str) -> Iterator[None]:
        """Lets a driver on another machine tell whether it sees the same storage."""
        with blaming(f"Cannot write {self._folder}"):
            put(f"{self._folder}/{token}", token.encode())
        try:
            yield
        except DaskFCMError:
            delete(f"{self._folder}/{token}")
            raise

    def require_invitation(self, token: str) -> None:
        is_invited = content_of(f"{self._folder}/{token}")
        if not (is_invited or ((status := self.written()) and status.token == token)):
            raise DaskFCMError(
                f"The workers do not see {self.output} as this machine does. The output must be "
                "on storage that both have at the same path, such as S3."
            )

    @contextmanager
    def kept(self, token: str) -> Iterator[Progress]:
        """Record the block's progress and its end. Call with the output's lock."""
        self._require_own_files()
        if (earlier := self.written()) and earlier.token != token:
            self.forget()
        driver = f"process {os.getpid()} on {socket.gethostname()}"
        progress = _Recorded(Status("starting", "", driver, token), content_of(self._log).decode())
        with blaming(f"Cannot write {self._folder}"):
            self._exchange(progress)
            delete(f"{self._folder}/{token}")
        ended = threading.Event()

        def keep_up() -> None:
            while not ended.wait(_SECONDS_BETWEEN_UPDATES):
                with suppress(Exception):  # the storage may be back for the next
                    self._exchange(progress)

        keeper = threading.Thread(target=keep_up, daemon=True)
        keeper.start()
        try:
            progress.poll()
            yield progress
            progress.end("finished", "")
        except Cancelled, KeyboardInterrupt:
            progress.end("cancelled", progress.status.step)
        except Exception as error:
            with suppress(Exception):  # the failure itself matters more
                text = f"Traceback of a job\n\n{traceback.format_exc()}"
                put(self._traceback, redacted(text).encode())
                progress.say(f"The traceback of the failure is in {self._traceback}")
            progress.end("failed", redacted(str(error)))
        finally:
            ended.set()
            keeper.join()
            patiently(self._exchange, progress)

    def _require_own_files(self) -> None:
        for url in (self._log, self._traceback, self._cancel):
            if (content := content_of(url)) and not _OWN_START.match(content):
                raise self._in_the_way(url)

    def _in_the_way(self, url: str) -> DaskFCMError:
        return DaskFCMError(
            f"{url} was not written by daskfcm, and is in the way of writing {self.output}. "
            "Move it, or choose another output."
        )

    def _exchange(self, progress: _Recorded) -> None:
        status, log = progress.status, progress.log
        if log != progress.stored_log:
            put(self._log, log.encode())
            progress.stored_log = log
        put(self._status, json.dumps(asdict(status)).encode())
        progress.is_cancelled = content_of(self._cancel).decode() == status.token


class _Recorded(Lines):
    def __init__(self, status: Status, log: str) -> None:
        self.status, self.log, self.stored_log, self.is_cancelled = status, log, log, False
        self.say(f"Started as {status.driver}")

    def say(self, message: str) -> None:
        self.log += f"{time.strftime('%Y-%m-%d %H:%M:%SZ', time.gmtime())}  {redacted(message)}\n"

    def start(self, label: str) -> None:
        super().start(label)
        self.status = replace(self.status, step=label)

    def advance(self, fraction: float) -> None:
        super().advance(fraction)
        self.status = replace(self.status, step=f"{self._label}: {fraction:.0%}")

    def accept(self) -> None:
        self.status = replace(self.status, state="running", step="Getting workers")

    def poll(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def end(self, state: Literal["finished", "failed", "cancelled"], step: str) -> None:
        self.say(f"{state.capitalize()}. {step}".strip())
        self.status = replace(self.status, state=state, step=step)
