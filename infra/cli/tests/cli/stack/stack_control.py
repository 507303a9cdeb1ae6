"""Creates, updates and deletes more stacks on the emulator, from the packages of the stack `headsync`.

The arguments are an operation, a stack's name, and NAME=VALUE parameters. It prints the stack's variables as JSON.
"""

import json
import os
import re
import sys
from typing import Any

import boto3
from botocore.exceptions import WaiterError
from emulator import ROOT, STACK, get_stack_environment

RELEASED_TEMPLATE = ROOT / "infra/cli/tests/format-1/template.yaml"
WAITER_CONFIG: Any = {"Delay": 0.2, "MaxAttempts": 600}

cloudformation = boto3.client("cloudformation")
endpoint = os.environ["AWS_ENDPOINT_URL"]


def read_packaged_template() -> str:
    return str(cloudformation.get_template(StackName=STACK, TemplateStage="Original")["TemplateBody"])


def package_released_template() -> str:
    """Both templates declare the four functions in the same order."""
    code_uris = iter(re.findall(r"CodeUri: \S+", read_packaged_template()))
    return re.sub(r"CodeUri: \S+", lambda _: next(code_uris), RELEASED_TEMPLATE.read_text())


def submit_template(operation: str, stack_name: str, template: str, parameters: list[dict[str, Any]]) -> None:
    key = f"{stack_name}.yaml"
    boto3.client("s3").put_object(Bucket=STACK, Key=key, Body=template)
    getattr(cloudformation, f"{operation}_stack")(
        StackName=stack_name,
        TemplateURL=f"{endpoint}/{STACK}/{key}",
        Parameters=parameters,
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
    )
    try:
        cloudformation.get_waiter(f"stack_{operation}_complete").wait(StackName=stack_name, WaiterConfig=WAITER_CONFIG)
    except WaiterError:
        events = cloudformation.describe_stack_events(StackName=stack_name)["StackEvents"]
        sys.exit(str([event for event in events if event["ResourceStatus"].endswith("FAILED")]))


def describe_stack(stack_name: str) -> dict[str, Any]:
    variables = get_stack_environment(stack_name, endpoint)
    key = boto3.client("secretsmanager").get_secret_value(SecretId=variables["HEADSYNC_KEY_ARN"])
    return variables | {"key_value": key["SecretString"]}


def main(operation: str, stack_name: str, *pairs: str) -> None:
    values = dict(pair.split("=", 1) for pair in pairs)
    parameters: list[dict[str, Any]] = [{"ParameterKey": name, "ParameterValue": values[name]} for name in values]
    match operation:
        case "create":
            submit_template("create", stack_name, read_packaged_template(), parameters)
        case "create-released":
            submit_template("create", stack_name, package_released_template(), parameters)
        case "update":
            # As `sam deploy` does.
            previous = cloudformation.describe_stacks(StackName=stack_name)["Stacks"][0]["Parameters"]
            kept_names = {parameter["ParameterKey"] for parameter in previous} - values.keys()
            parameters += [{"ParameterKey": name, "UsePreviousValue": True} for name in kept_names]
            submit_template("update", stack_name, read_packaged_template(), parameters)
        case "copy-table":
            table = describe_stack(stack_name)["HEADSYNC_TABLE"]
            dynamodb = boto3.client("dynamodb")
            backup = dynamodb.create_backup(TableName=table, BackupName=stack_name)["BackupDetails"]
            dynamodb.restore_table_from_backup(TargetTableName=values["name"], BackupArn=backup["BackupArn"])
        case "delete":
            cloudformation.delete_stack(StackName=stack_name)
            cloudformation.get_waiter("stack_delete_complete").wait(StackName=stack_name, WaiterConfig=WAITER_CONFIG)
    print(json.dumps({} if operation == "delete" else describe_stack(stack_name)))


main(*sys.argv[1:])
