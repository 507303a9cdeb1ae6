"""Lets SAM's containers reach the emulator, which listens only on the host's loopback interface.

`sam local invoke --docker-network host` cannot do this: SAM ignores that value, and uses the default bridge.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

RELAY_SCRIPT = Path(__file__).with_name("socket_relay.py")
RELAY_IMAGE = "public.ecr.aws/docker/library/python:3-alpine"


@dataclass
class EmulatorRoute:
    endpoint_url: str
    sam_options: list[str]


def run_docker(*arguments: str) -> str:
    return subprocess.run(["docker", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


@contextlib.contextmanager
def run_relay(command: list[str]) -> Iterator[str]:
    """Yields the address on which the relay listens."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip() if process.stdout else ""
            if not address:
                sys.exit(f"the relay did not start: {' '.join(command)}")
            yield address
        finally:
            process.terminate()


@contextlib.contextmanager
def open_emulator_route(emulator_url: str) -> Iterator[EmulatorRoute]:
    emulator = urlsplit(emulator_url)
    if run_docker("info", "--format", "{{.OperatingSystem}}") == "Docker Desktop":
        yield EmulatorRoute(f"http://host.docker.internal:{emulator.port}", [])
        return

    # Docker Engine has no route to the host's loopback interface. The emulator runs code for any client, so it must not
    # listen on a bridge: a container on a private network forwards to it through a Unix socket instead.
    name = f"headsync-emulator-{os.getpid()}"
    with contextlib.ExitStack() as cleanup:
        directory = cleanup.enter_context(tempfile.TemporaryDirectory())
        script_path, socket_path = shutil.copy(RELAY_SCRIPT, directory), f"{directory}/emulator.sock"
        cleanup.enter_context(run_relay([sys.executable, script_path, socket_path, emulator.netloc]))
        run_docker("network", "create", "--internal", name)
        cleanup.callback(run_docker, "network", "rm", name)
        # `--init` delivers SIGTERM, which a Python process with PID 1 would ignore.
        options = ["--rm", "--init", f"--network={name}", f"--hostname={name}", f"--volume={directory}:{directory}"]
        command = ["docker", "run", *options, RELAY_IMAGE, "python3", script_path, f"{name}:0", socket_path]
        address = cleanup.enter_context(run_relay(command))
        yield EmulatorRoute(f"http://{address}", ["--docker-network", name])
