"""The stacks of one run. Each is created when a check first uses it."""

import json
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from smoke.aws import get_client, get_stack_outputs, resolve_function_url, wait_for_stack
from smoke.process import run_program


@dataclass
class Options:
    repo: str
    api_url: str
    pipeline_arn: str | None
    amplify_branch_arn: str | None
    test_binary: Path


@dataclass
class Stack:
    name: str
    command_path: Path
    directory: Path
    bucket: str
    api_url: str
    parameters: Mapping[str, str]
    outputs: dict[str, str] = field(default_factory=dict)
    # The environment in which the command addresses this stack.
    variables: dict[str, str] = field(default_factory=dict)

    def run_command(self, *arguments: str, **variables: str) -> str:
        variables = {"HEADSYNC_CONFIG": f"{self.name}.toml", **self.variables, **variables}
        return run_program([self.command_path, *arguments], directory=self.directory, variables=variables)

    def read_json(self, *arguments: str) -> Any:
        return json.loads(self.run_command(*arguments, "--json"))

    def write_config(self, tail: str = "") -> None:
        """Appends `tail` to the `[github]` table."""
        github_table = f"[github]\napi_url = {json.dumps(self.api_url)}\nwebhook_secret.file = 'secret'\n"
        (self.directory / f"{self.name}.toml").write_text(github_table + tail)

    def deploy(self, *options: str, **parameters: str) -> None:
        print(f"      deploying {self.name}", flush=True)
        settings = [f"--set={name}={value}" for name, value in {**self.parameters, **parameters}.items()]
        template = f"--template={self.command_path.with_name('template.yaml')}"
        self.run_command("deploy", template, "--stack-name", self.name, "--s3-bucket", self.bucket, *settings, *options)
        self.outputs = get_stack_outputs(self.name)
        admin_url = resolve_function_url(self.outputs["AdminUrl"])
        token = get_client("secretsmanager").get_secret_value(SecretId=self.outputs["AdminTokenSecret"])
        self.variables = {
            "HEADSYNC_URL": admin_url,
            "HEADSYNC_SIGV4_URL": admin_url if self.outputs["AdminAuth"] == "iam" else "",
            "HEADSYNC_ADMIN_TOKEN": token["SecretString"],
            "HEADSYNC_WEBHOOK_URL": resolve_function_url(self.outputs["WebhookUrl"]),
            "HEADSYNC_TABLE": self.outputs["TableName"],
        }


@dataclass
class Installation:
    prefix: str
    command_path: Path
    directory: Path
    options: Options

    @cached_property
    def bucket(self) -> str:
        """SAM's own bucket would outlive the run."""
        region = os.environ["AWS_REGION"]
        location = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
        get_client("s3").create_bucket(Bucket=self.prefix, **location)
        return self.prefix

    @cached_property
    def targets(self) -> dict[str, str]:
        """The outputs of targets.yaml."""
        name = f"{self.prefix}-targets"
        print(f"      deploying {name}", flush=True)
        get_client("cloudformation").create_stack(
            StackName=name,
            TemplateBody=Path(__file__).with_name("targets.yaml").read_text(),
            Parameters=[{"ParameterKey": "Repo", "ParameterValue": self.options.repo}],
            Capabilities=["CAPABILITY_IAM"],
        )
        if (status := wait_for_stack(name)) != "CREATE_COMPLETE":
            events = get_client("cloudformation").describe_stack_events(StackName=name)["StackEvents"]
            reasons = [event.get("ResourceStatusReason") for event in events if "FAILED" in event["ResourceStatus"]]
            raise RuntimeError(f"{name} is {status}: {reasons}")
        return get_stack_outputs(name)

    @cached_property
    def default_stack(self) -> Stack:
        return self.create_stack("a", {})

    @cached_property
    def iam_stack(self) -> Stack:
        """It has IAM authentication, and the permissions for the native targets."""
        parameters = {
            "AdminAuth": "iam",
            "CodeBuildProjects": self.targets["ProjectArn"],
            "StateMachines": self.targets["StateMachineArn"],
            "LambdaFunctions": self.targets["FunctionArn"],
            "FunctionUrls": self.targets["UrlFunctionArn"],
            "CodePipelines": self.options.pipeline_arn or "",
            "AmplifyBranches": self.options.amplify_branch_arn or "",
        }
        return self.create_stack("b", parameters)

    def create_stack(self, suffix: str, parameters: Mapping[str, str]) -> Stack:
        name = f"{self.prefix}-{suffix}"
        stack = Stack(name, self.command_path, self.directory, self.bucket, self.options.api_url, parameters)
        if not (secret_path := self.directory / "secret").exists():
            secret_path.write_text(secrets.token_hex())
        stack.write_config()
        stack.deploy("--no-apply")
        return stack
