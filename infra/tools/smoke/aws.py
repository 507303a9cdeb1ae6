"""The AWS operations that the checks and the cleanup share."""

import functools
import os
from typing import Any
from urllib.parse import urlsplit

import boto3

from smoke.process import wait_until

STACK_TIMEOUT_SECONDS = 3600
RESTORE_TIMEOUT_SECONDS = 3 * 3600

# CloudFormation's generated name of a secret does not include the stack's name.
OWNER_TAG = "headsync-smoke-stack"


@functools.cache
def get_client(service: str) -> Any:
    return boto3.client(service)  # type: ignore[call-overload]


def list_items(service: str, operation: str, expression: str, **arguments: Any) -> list[Any]:
    """Applies the JMESPath `expression` to each page."""
    pages = get_client(service).get_paginator(operation).paginate(**arguments)
    return [item for item in pages.search(expression) if item is not None]


def resolve_function_url(function_url: str) -> str:
    """An emulator serves function URLs under its own endpoint."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL")
    url = urlsplit(function_url)
    return f"{endpoint}/_aws/lambda-url/{url.netloc.partition('.')[0]}{url.path}" if endpoint else function_url


def describe_stack(stack: str) -> Any:
    return get_client("cloudformation").describe_stacks(StackName=stack)["Stacks"][0]


def get_stack_outputs(stack: str) -> dict[str, str]:
    return {output["OutputKey"]: output["OutputValue"] for output in describe_stack(stack)["Outputs"]}


def wait_for_stack(stack: str) -> str:
    """Returns the stack's status after its current operation."""

    def is_idle() -> bool:
        status = describe_stack(stack)["StackStatus"]
        return status == "REVIEW_IN_PROGRESS" or not status.endswith("_IN_PROGRESS")

    wait_until(f"the operation on {stack} ends", is_idle, STACK_TIMEOUT_SECONDS)
    return str(describe_stack(stack)["StackStatus"])


def delete_stack(name: str) -> None:
    """Tags the key, so that the cleanup finds it after the stack has retained it."""
    stack_id = describe_stack(name)["StackId"]
    wait_for_stack(stack_id)
    expression = "StackResourceSummaries[?LogicalResourceId=='Key' && ResourceStatus!='DELETE_COMPLETE']"
    for key in list_items("cloudformation", "list_stack_resources", expression, StackName=stack_id):
        if key_arn := key.get("PhysicalResourceId"):
            get_client("secretsmanager").tag_resource(SecretId=key_arn, Tags=[{"Key": OWNER_TAG, "Value": name}])
    get_client("cloudformation").delete_stack(StackName=stack_id)
    wait_until(
        f"{name} is deleted",
        lambda: describe_stack(stack_id)["StackStatus"] in ("DELETE_COMPLETE", "DELETE_FAILED"),
        STACK_TIMEOUT_SECONDS,
    )
    if describe_stack(stack_id)["StackStatus"] == "DELETE_FAILED":
        raise RuntimeError(f"CloudFormation could not delete {name}: see the stack's events")


def wait_for_table(name: str) -> None:
    def is_idle() -> bool:
        status = get_client("dynamodb").describe_table(TableName=name)["Table"]["TableStatus"]
        return status not in ("CREATING", "UPDATING")

    wait_until(f"the table {name} is active", is_idle, RESTORE_TIMEOUT_SECONDS)


def wait_for_backup(arn: str) -> None:
    def is_created() -> bool:
        details = get_client("dynamodb").describe_backup(BackupArn=arn)["BackupDescription"]["BackupDetails"]
        return bool(details["BackupStatus"] != "CREATING")

    wait_until(f"the backup {arn} is available", is_created)


def set_point_in_time_recovery(table: str, is_enabled: bool) -> None:
    dynamodb = get_client("dynamodb")

    def try_update() -> bool:
        try:
            specification = {"PointInTimeRecoveryEnabled": is_enabled}
            dynamodb.update_continuous_backups(TableName=table, PointInTimeRecoverySpecification=specification)
        except dynamodb.exceptions.ContinuousBackupsUnavailableException:
            return False
        return True

    wait_until(f"the table {table} supports backups", try_update)
