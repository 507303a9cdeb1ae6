"""Deletes the resources of one run. It finds them by the run's prefix, so it needs no record of what was created."""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass

from smoke.aws import (
    OWNER_TAG,
    delete_stack,
    get_client,
    list_items,
    set_point_in_time_recovery,
    wait_for_backup,
    wait_for_table,
)


@dataclass
class ResourceKind:
    name: str
    list_ids: Callable[[], list[str]]
    delete: Callable[[str], object]


def delete_table(name: str) -> None:
    wait_for_table(name)
    # DynamoDB would otherwise keep a backup of the deleted table for 35 days.
    set_point_in_time_recovery(name, False)
    get_client("dynamodb").delete_table(TableName=name)


def delete_backup(arn: str) -> None:
    wait_for_backup(arn)
    get_client("dynamodb").delete_backup(BackupArn=arn)


def delete_bucket(name: str) -> None:
    for key in list_items("s3", "list_objects_v2", "Contents[].Key", Bucket=name):
        get_client("s3").delete_object(Bucket=name, Key=key)
    get_client("s3").delete_bucket(Bucket=name)


def list_resource_kinds(prefix: str) -> list[ResourceKind]:
    """In the order of deletion."""

    def select(collection: str, name_field: str, id_field: str = "") -> str:
        return f"{collection}[?starts_with({name_field}, '{prefix}')].{id_field or name_field}"

    def list_parameters() -> list[str]:
        filters = [{"Key": "Name", "Option": "BeginsWith", "Values": [f"/headsync/{prefix}"]}]
        expression = f"Parameters[?starts_with(Name, '/headsync/{prefix}')].Name"
        return list_items("ssm", "describe_parameters", expression, ParameterFilters=filters)

    def list_log_groups() -> list[str]:
        return [
            name
            for name_prefix in (prefix, f"/aws/lambda/{prefix}", f"/aws/codebuild/{prefix}")
            for name in list_items(
                "logs", "describe_log_groups", "logGroups[].logGroupName", logGroupNamePrefix=name_prefix
            )
        ]

    stacks = f"StackSummaries[?starts_with(StackName, '{prefix}') && StackStatus!='DELETE_COMPLETE'].StackName"
    secrets = f"SecretList[?Tags[?Key=='{OWNER_TAG}' && starts_with(Value, '{prefix}')]].ARN"
    return [
        ResourceKind("stack", lambda: list_items("cloudformation", "list_stacks", stacks), delete_stack),
        ResourceKind(
            "function",
            lambda: list_items("lambda", "list_functions", select("Functions", "FunctionName")),
            lambda name: get_client("lambda").delete_function(FunctionName=name),
        ),
        ResourceKind(
            "table",
            lambda: list_items("dynamodb", "list_tables", f"TableNames[?starts_with(@, '{prefix}')]"),
            delete_table,
        ),
        ResourceKind(
            "backup",
            lambda: list_items("dynamodb", "list_backups", select("BackupSummaries", "BackupName", "BackupArn")),
            delete_backup,
        ),
        ResourceKind(
            "key",
            lambda: list_items("secretsmanager", "list_secrets", secrets),
            lambda arn: get_client("secretsmanager").delete_secret(SecretId=arn, ForceDeleteWithoutRecovery=True),
        ),
        ResourceKind("parameter", list_parameters, lambda name: get_client("ssm").delete_parameter(Name=name)),
        ResourceKind("log group", list_log_groups, lambda name: get_client("logs").delete_log_group(logGroupName=name)),
        ResourceKind("bucket", lambda: list_items("s3", "list_buckets", select("Buckets", "Name")), delete_bucket),
    ]


def report_progress(message: str) -> None:
    # After SIGHUP, the terminal is closed.
    with contextlib.suppress(OSError):
        print(message, flush=True)


def delete_resources(prefix: str) -> None:
    """Continues after an error, and then exits with a failure."""
    errors = []
    for kind in list_resource_kinds(prefix):
        try:
            resource_ids = kind.list_ids()
        except Exception as error:  # noqa: BLE001
            errors.append(f"cannot list the resources of kind {kind.name}: {error}")
            continue
        for resource_id in resource_ids:
            report_progress(f"Deleting the {kind.name} {resource_id}")
            try:
                kind.delete(resource_id)
            except Exception as error:  # noqa: BLE001
                errors.append(f"cannot delete the {kind.name} {resource_id}: {error}")
    if errors:
        sys.exit("\n".join([*errors, f"To try again, run infra/smoke with --cleanup {prefix}"]))
    report_progress(f"Deleted every resource of {prefix}.")
