"""Runs `sam local invoke` for each EVENT against the emulated stack, and prints each response on one line."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3
import click
from docker_network import EmulatorRoute, open_emulator_route
from process_runtime import install_process_runtime
from samcli.cli.main import cli as sam_cli
from samcli.lib.utils import version_checker
from samcli.yamlhelper import yaml_parse

ROOT = Path(__file__).resolve().parents[2]
STACK = "headsync"


def get_loopback_url(variable: str) -> str:
    """Refuses any other host, because `apply` would replace the configuration of a real stack."""
    url = os.environ.get(variable, "")
    if urlsplit(url).hostname != "127.0.0.1":
        sys.exit(f"{variable} does not address the emulator: run this through infra/invoke")
    return url


def list_functions(template: dict[str, Any]) -> dict[str, Any]:
    resources = template["Resources"].items()
    return {name: resource for name, resource in resources if resource["Type"] == "AWS::Serverless::Function"}


def stage_binaries(binaries: Path, build_directory: Path) -> dict[str, Any]:
    """Links each function's binary in the layout of `sam build`, and returns the template for that layout."""
    template: dict[str, Any] = yaml_parse((ROOT / "template.yaml").read_text())
    for name, function in list_functions(template).items():
        (build_directory / name).mkdir()
        binary = binaries.resolve() / function["Metadata"]["BuildProperties"]["Binary"]
        (build_directory / name / "bootstrap").symlink_to(binary)
        function["Properties"]["CodeUri"] = str(build_directory / name)
    return template


def load_built_template(path: Path) -> dict[str, Any]:
    """Makes each `CodeUri` absolute, so that the template can be saved in another directory."""
    template: dict[str, Any] = yaml_parse(path.read_text())
    for function in list_functions(template).values():
        function["Properties"]["CodeUri"] = str(path.resolve().parent / function["Properties"]["CodeUri"])
    return template


def prepare_template(args: argparse.Namespace, directory: Path) -> dict[str, Any]:
    if args.template:
        return load_built_template(args.template)
    if args.without_docker:
        return stage_binaries(args.binaries, directory)
    # A debug binary may need a newer glibc than the Lambda image has.
    subprocess.run(["sam", "build"], cwd=ROOT, stdout=sys.stderr, check=True)
    return load_built_template(ROOT / ".aws-sam" / "build" / "template.yaml")


def get_deployed_variables(function: str) -> dict[str, str]:
    """SAM cannot resolve a reference to another resource, so the values come from the emulated stack."""
    resource = boto3.client("cloudformation").describe_stack_resource(StackName=STACK, LogicalResourceId=function)
    function_name = resource["StackResourceDetail"]["PhysicalResourceId"]
    return dict(
        boto3.client("lambda").get_function_configuration(FunctionName=function_name)["Environment"]["Variables"]
    )


def write_sam_inputs(template: dict[str, Any], function: str, endpoint_url: str, directory: Path) -> list[str]:
    """Returns the options that name the files."""
    # `--env-vars` overrides only the variables that the template declares, and a deployed function must not have these.
    local_variables = {"AWS_ENDPOINT_URL": endpoint_url, "AWS_EC2_METADATA_DISABLED": "true"}
    template["Globals"]["Function"]["Environment"]["Variables"] |= local_variables
    # The file also takes precedence over this process's environment, which SAM would otherwise copy.
    variables = get_deployed_variables(function) | local_variables
    template_path, variables_path = directory / "template.json", directory / "env.json"
    template_path.write_text(json.dumps(template))
    variables_path.write_text(json.dumps({function: variables}))
    return ["--template", str(template_path), "--env-vars", str(variables_path)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="infra/invoke", description=__doc__)
    parser.add_argument("function", help="the function's logical id, such as ReceiverFunction")
    parser.add_argument("events", metavar="EVENT", type=Path, nargs="+", help="an event file")
    parser.add_argument("--without-docker", action="store_true", help="run the function as a process, on Linux")
    parser.add_argument("--config", type=Path, default=ROOT / "events" / "headsync.toml", help="applied to the stack")
    parser.add_argument("--template", type=Path, help="the template of an existing output of `sam build`")
    parser.add_argument("--binaries", type=Path, default=ROOT / "target" / "debug", help="for --without-docker")
    args = parser.parse_args()
    for path in [*args.events, args.config, args.template]:
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    return args


def main() -> None:
    args = parse_arguments()
    emulator_url = get_loopback_url("AWS_ENDPOINT_URL")
    get_loopback_url("HEADSYNC_URL")
    # SAM's version is pinned, so its weekly request to PyPI has no use.
    version_checker.is_version_check_overdue = lambda _: False
    with contextlib.ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        if args.without_docker:
            install_process_runtime()
            route = EmulatorRoute(emulator_url, [])
        else:
            route = cleanup.enter_context(open_emulator_route(emulator_url))
        template = prepare_template(args, directory)
        if args.function not in list_functions(template):
            sys.exit(f"{args.function} is not one of {', '.join(list_functions(template))}")
        subprocess.run(["headsync", "apply", "--config", args.config], stdout=sys.stderr, check=True)
        options = write_sam_inputs(template, args.function, route.endpoint_url, directory) + route.sam_options
        for event in args.events:
            arguments = ["local", "invoke", args.function, "--event", str(event), *options]
            print("sam", *arguments, file=sys.stderr)
            sam_cli(arguments, prog_name="sam", standalone_mode=False)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, click.ClickException) as error:
        sys.exit(str(error))
