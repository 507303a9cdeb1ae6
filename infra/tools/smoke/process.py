"""Runs child processes, and waits for conditions."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


class ProgramError(Exception):
    """A program failed. The message has its output."""


def run_program(
    command: Sequence[str | Path], *, directory: Path | None = None, variables: Mapping[str, str] | None = None
) -> str:
    """Returns the standard output."""
    with subprocess.Popen(
        command,
        cwd=directory,
        env={**os.environ, **(variables or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate()
        except BaseException:
            # The group includes SAM, which could otherwise create a stack after the cleanup.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise ProgramError(f"{command[0]} exited with {process.returncode}:\n{errors}{output}")
    return output


def wait_until(description: str, is_done: Callable[[], object], timeout_seconds: int = 600) -> None:
    deadline = time.monotonic() + timeout_seconds
    delay_seconds = 0.5
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_seconds} s until {description}")
        time.sleep(delay_seconds)
        delay_seconds = min(delay_seconds * 1.5, 10)
