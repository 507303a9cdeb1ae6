"""Runs every file in events/ through `sam local invoke` on the emulated stack, and checks each response.

Its arguments go to local_invoke.py: `--template PATH` selects an output of `sam build`.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[5]
TOOLS = ROOT / "infra" / "tools"
EVENTS = ROOT / "events"

STORED = {"statusCode": 202}
UNAUTHORIZED = {"statusCode": 401}
DUPLICATE = {"statusCode": 200, "body": '{"status":"duplicate","reason":"this delivery was stored before"}'}

# In the order of invocation. A response must contain the expected fields.
EXPECTED_RESPONSES: dict[str, list[tuple[str, dict[str, Any]]]] = {
    "ReceiverFunction": [
        ("push", STORED),
        ("push", DUPLICATE),
        ("push-form", STORED),
        ("tag-push", STORED),
        ("pull-request", STORED),
        ("check-run", STORED),
        ("status", STORED),
        ("ping", {"statusCode": 200}),
        ("bad-signature", UNAUTHORIZED),
        ("gitea-push", STORED),
        ("gitea-pull-request", STORED),
        ("gitlab-push", STORED),
        ("gitlab-merge-request", STORED),
        ("gitlab-pipeline", STORED),
        ("gitlab-bad-token", UNAUTHORIZED),
        ("git-poll", STORED),
        ("call", {"statusCode": 200, "body": '{"message":"A new window is open.","status":250}'}),
    ],
    "WorkerFunction": [("sqs-batch", {"batchItemFailures": [{"itemIdentifier": "malformed"}]})],
    "ReconcilerFunction": [("schedule", {"queued": 4, "errors": []})],
    "AdminFunction": [("healthz", {"statusCode": 200})],
}

# `docker run` becomes a process on loopback, which stands in for the container's hostname.
FAKE_DOCKER = """#!/bin/bash
echo "$*" >>"$0.log"
[[ $1 == run ]] || exit 0
exec {python} "${{@: -3:1}}" 127.0.0.1:0 "${{@: -1}}"
"""

# The Docker path of local_invoke.py, except that SAM starts a process instead of a container.
INVOKE_THROUGH_RELAYS = """
import json, sys, local_invoke, pathlib
directory = pathlib.Path(sys.argv.pop())
template = local_invoke.stage_binaries(local_invoke.parse_arguments().binaries, directory)
for name, function in local_invoke.list_functions(template).items():
    function["Properties"]["CodeUri"] = name
(directory / "template.yaml").write_text(json.dumps(template))
sys.argv[1:1] = ["--template", str(directory / "template.yaml")]
local_invoke.install_process_runtime()
local_invoke.main()
"""


def run_python(arguments: list[str], environment: dict[str, str]) -> tuple[list[Any], str]:
    """Returns the responses and the log."""
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def verify_every_event_is_listed() -> None:
    names = {name for samples in EXPECTED_RESPONSES.values() for name, _ in samples}
    assert names == {path.stem for path in EVENTS.glob("*.json")}, "each event needs an expected response"
    readme = (EVENTS / "README.md").read_text()
    assert not [name for name in names if f"`{name}.json`" not in readme], "each event needs a row in README.md"


def verify_responses(function: str, options: list[str]) -> None:
    samples = EXPECTED_RESPONSES[function]
    paths = [str(EVENTS / f"{name}.json") for name, _ in samples]
    responses, log = run_python([str(TOOLS / "local_invoke.py"), "--without-docker", *options, function, *paths], {})
    for (name, expected), response in zip(samples, responses, strict=True):
        assert response == response | expected, f"{name}.json: expected {expected}, got {response}\n{log}"


def verify_docker_route(options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        docker = Path(directory, "docker")
        docker.write_text(FAKE_DOCKER.format(python=shlex.quote(sys.executable)))
        docker.chmod(0o755)
        arguments = ["-c", INVOKE_THROUGH_RELAYS, *options, "ReceiverFunction", str(EVENTS / "push.json"), directory]
        environment = {"PATH": f"{directory}:{os.environ['PATH']}", "PYTHONPATH": str(TOOLS)}
        [response], log = run_python(arguments, environment)
        # Only the emulator's table knows the earlier delivery.
        assert response == response | DUPLICATE, f"{response}\n{log}"
        _info, create, run, remove = (line.split() for line in Path(directory, "docker.log").read_text().splitlines())
        network = create[-1]
        assert f"--network={network}" in run and f"--docker-network {network}" in log, log
        assert remove == ["network", "rm", network]


def verify_real_stack_is_refused() -> None:
    command = [sys.executable, str(TOOLS / "local_invoke.py"), "--without-docker", "AdminFunction", __file__]
    environment = os.environ | {"HEADSYNC_URL": "http://127.0.0.2:9"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and "HEADSYNC_URL does not address the emulator" in result.stderr, result.stderr


def main() -> None:
    options = sys.argv[1:]
    verify_every_event_is_listed()
    for function in EXPECTED_RESPONSES:
        verify_responses(function, options)
    verify_docker_route(options)
    verify_real_stack_is_refused()
    print(f"{sum(map(len, EXPECTED_RESPONSES.values()))} invocations returned the expected response")


if __name__ == "__main__":
    main()
