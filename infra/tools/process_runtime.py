"""Replaces SAM's container with a process, so that `sam local invoke` runs without Docker.

SAM still parses the options and the template, and resolves the function's code and environment.
"""

import contextlib
import os
import platform
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

import samcli.local
from samcli.commands.local.cli_common.invoke_context import InvokeContext

START_TIMEOUT_SECONDS = 30


def get_rie_path() -> Path:
    """Returns the Runtime Interface Emulator that SAM copies into its images."""
    architecture = "x86_64" if platform.machine() == "x86_64" else "arm64"
    return Path(samcli.local.__path__[0], "rapid", f"aws-lambda-rie-{architecture}")


def find_free_ports() -> tuple[int, int]:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


def wait_for_port(port: int, process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    sys.exit(f"the Runtime Interface Emulator did not listen on port {port}")


class ProcessRuntime:
    """Has the one method of SAM's `LambdaRuntime` that an invocation calls."""

    def invoke(self, function_config: Any, event: str, *_arguments: object, stdout: Any, **_options: object) -> None:
        invoke_port, runtime_api_port = find_free_ports()
        # Without both addresses, it would listen on every interface.
        command = [
            *(str(get_rie_path()), "--log-level", "error"),
            *("--runtime-interface-emulator-address", f"127.0.0.1:{invoke_port}"),
            *("--runtime-api-address", f"127.0.0.1:{runtime_api_port}"),
            str(Path(function_config.code_abs_path, "bootstrap")),
        ]
        environment = function_config.env_vars.resolve()
        with subprocess.Popen(
            command, env=environment, cwd=function_config.code_abs_path, stdout=sys.stderr, start_new_session=True
        ) as process:
            try:
                wait_for_port(invoke_port, process)
                url = f"http://127.0.0.1:{invoke_port}/2015-03-31/functions/function/invocations"
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with opener.open(url, event.encode(), function_config.timeout + START_TIMEOUT_SECONDS) as response:
                    stdout.write_str(f"{response.read().decode()}\n")
                    stdout.flush()
            finally:
                stop_rie(process)


def stop_rie(process: subprocess.Popen[bytes]) -> None:
    """The function has its own process group, so only the emulator's own shutdown stops it."""
    process.terminate()
    try:
        process.wait(START_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)


def install_process_runtime() -> None:
    InvokeContext._get_container_manager = staticmethod(lambda *_: None)
    InvokeContext.lambda_runtime = ProcessRuntime()
