"""Deploys template.yaml to ministack with IAM enforced, and runs a command against the stack."""

import argparse
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import boto3

ROOT = Path(__file__).resolve().parents[2]
STACK = "headsync"
FUNCTIONS = ("receiver", "worker", "reconciler", "admin")
INHERITED = ("PATH", "HEADSYNC_AWS_REQUESTS")


@contextlib.contextmanager
def run_ministack(temp_directory: Path, log_path: Path) -> Iterator[str]:
    """Runs the emulator on a free loopback port, and points this process's AWS clients at it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    os.environ["AWS_ENDPOINT_URL"] = endpoint = f"http://127.0.0.1:{port}"
    settings = {
        "BIND_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "AUTH": "true",
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "TMPDIR": str(temp_directory),
        # Functions run as plain processes, whether or not this machine has Docker.
        "DOCKER_HOST": f"unix://{temp_directory}/none",
    }
    # Functions inherit this environment, and must find their secrets as they would on AWS.
    inherited = {name: value for name, value in os.environ.items() if name.startswith("AWS_") or name in INHERITED}
    with log_path.open("w") as log:
        command = [sys.executable, str(Path(__file__).with_name("ministack_server.py"))]
        server = subprocess.Popen(command, env=inherited | settings, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_for_port(port, server, log_path)
        yield endpoint
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def wait_for_port(port: int, server: subprocess.Popen[bytes], log_path: Path) -> None:
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    sys.exit(f"ministack did not start: see {log_path}")


def stage_functions(binaries: Path, temp_directory: Path) -> Path:
    """Copies the template and each function's binary to the layout of `sam build`, and returns the template's path."""
    for function in FUNCTIONS:
        directory = temp_directory / "functions" / function
        directory.mkdir(parents=True)
        subprocess.run(["strip", "-o", directory / "bootstrap", binaries / f"headsync-{function}"], check=True)
    return Path(shutil.copy(ROOT / "template.yaml", temp_directory))


class DeployError(Exception):
    """`sam deploy` failed. The message is its output."""


def deploy_stack(
    template: Path, endpoint: str, *, stack_name: str = STACK, parameters: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Creates or updates the stack, and returns the environment variables that address it."""
    boto3.client("s3").create_bucket(Bucket=STACK)
    command = ["sam", "deploy", "--template-file", str(template), "--stack-name", stack_name, "--s3-bucket", STACK]
    command += ["--capabilities", "CAPABILITY_IAM", "--no-confirm-changeset"]
    if parameters:
        command += ["--parameter-overrides", *(f'{name}="{value}"' for name, value in parameters.items())]
    polling = {"SAM_CLI_POLL_DELAY": "0.2"}
    result = subprocess.run(command, env=os.environ | polling, capture_output=True, text=True, check=False)
    if result.returncode:
        raise DeployError(result.stdout + result.stderr)
    return get_stack_environment(stack_name, endpoint)


def get_stack_outputs(stack_name: str) -> dict[str, str]:
    stack = boto3.client("cloudformation").describe_stacks(StackName=stack_name)["Stacks"][0]
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def get_stack_environment(stack_name: str, endpoint: str) -> dict[str, str]:
    outputs = get_stack_outputs(stack_name)

    def to_loopback_url(function_url: str) -> str:
        url = urlsplit(function_url)
        return f"{endpoint}/_aws/lambda-url/{url.netloc.partition('.')[0]}{url.path}"

    token = boto3.client("secretsmanager").get_secret_value(SecretId=outputs["AdminTokenSecret"])
    # The released template has no route queue.
    route_queue = {"HEADSYNC_ROUTE_QUEUE": outputs["RouteQueueUrl"]} if "RouteQueueUrl" in outputs else {}
    return route_queue | {
        "HEADSYNC_URL": to_loopback_url(outputs["AdminUrl"]),
        "HEADSYNC_WEBHOOK_URL": to_loopback_url(outputs["WebhookUrl"]),
        "HEADSYNC_ADMIN_TOKEN": token["SecretString"],
        "HEADSYNC_TABLE": outputs["TableName"],
        "HEADSYNC_OBSERVE_QUEUE": outputs["ObserveQueueUrl"],
        "HEADSYNC_DRIVE_QUEUE": outputs["DriveQueueUrl"],
        "HEADSYNC_KEY_ARN": outputs["KeySecret"],
        "HEADSYNC_SECRET_PREFIX": f"/headsync/{stack_name}",
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="infra/emulator", description=__doc__)
    parser.add_argument("--binaries", type=Path, default=ROOT / "target" / "debug", help="the functions' directory")
    parser.add_argument("--template", type=Path, help="deploy this output of `sam build` instead")
    parser.add_argument("--log", type=Path, default=ROOT / "target" / "emulator.log", help="the emulator's log file")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a parameter of the template")
    parser.add_argument("--no-deploy", action="store_true", help="run the command against an emulator without a stack")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="by default, a shell")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as temp_directory, run_ministack(Path(temp_directory), args.log) as endpoint:
        stack = {}
        if not args.no_deploy:
            template = args.template or stage_functions(args.binaries, Path(temp_directory))
            stack = deploy_stack(template, endpoint, parameters=dict(pair.split("=", 1) for pair in args.set))
        return subprocess.run(args.command or ["bash"], env=os.environ | stack, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
