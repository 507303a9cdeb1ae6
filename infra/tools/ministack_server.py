"""Runs ministack with patches for the differences from AWS that the stack meets."""

import json
import sys
from typing import Any

from ministack.app import main
from ministack.core import iam_actions
from ministack.services import codebuild, scheduler
from ministack.services.cloudformation import provisioners
from request_recorder import install_request_recorder

Properties = dict[str, Any]


def convert_maximum_concurrency() -> None:
    """CloudFormation converts a Number parameter to an integer. ministack's SQS poller would get a string."""
    handlers = provisioners._RESOURCE_HANDLERS["AWS::Lambda::EventSourceMapping"]
    create, update = handlers["create"], handlers["update"]

    def convert(properties: Properties) -> Properties:
        scaling = properties.get("ScalingConfig") or {}
        return properties | {"ScalingConfig": {name: int(value) for name, value in scaling.items()}}

    handlers["create"] = lambda logical_id, properties, stack: create(logical_id, convert(properties), stack)
    handlers["update"] = lambda physical_id, old, new, stack: update(physical_id, old, convert(new), stack)


def accept_metric_math() -> None:
    """Stores an alarm with `Metrics` as ministack's PutMetricAlarm does. ministack never evaluates such an alarm."""
    create_record = provisioners._cw_metric_alarm_record

    def create_record_with_metrics(name: str, properties: Properties) -> Properties:
        metrics = properties.get("Metrics")
        placeholders = {"Metrics": None, "MetricName": "none", "Namespace": "none"} if metrics else {}
        record: Properties = create_record(name, properties | placeholders)
        return record | {"Metrics": metrics, "MetricName": None, "Namespace": None} if metrics else record

    provisioners._cw_metric_alarm_record = create_record_with_metrics


def reject_duplicate_schedules() -> None:
    """ministack's CloudFormation ignores the scheduler's conflict error, so two stacks would share one schedule."""
    handlers = provisioners._RESOURCE_HANDLERS["AWS::Scheduler::Schedule"]
    create = handlers["create"]

    def create_unique(logical_id: str, properties: Properties, stack_name: str) -> Any:
        if f"default/{properties.get('Name')}" in scheduler._schedules:
            raise ValueError(f"the schedule {properties['Name']} already exists")
        return create(logical_id, properties, stack_name)

    handlers["create"] = create_unique


def authorize_builds_by_project() -> None:
    """The IAM resource of a build is its project, whose name starts the build's id. ministack would require `*`."""
    extract_arn = iam_actions.extract_resource_arn

    def extract_project_arn(service: str, method: str, path: str, headers: Any, body: bytes, *context: Any) -> Any:
        request = json.loads(body) if service == "codebuild" else {}
        if build_id := request.get("id") or next(iter(request.get("ids", [])), None):
            body = json.dumps({"projectName": build_id.partition(":")[0]}).encode()
        return extract_arn(service, method, path, headers, body, *context)

    iam_actions.extract_resource_arn = extract_project_arn


def resolve_build_source_version() -> None:
    """CodeBuild reports the commit that it downloaded. ministack downloads nothing, and omits the field."""
    create_record = codebuild._make_build_record

    def create_resolved_record(project: Properties, build_id: str, source_version: str | None = None) -> Properties:
        record: Properties = create_record(project, build_id, source_version)
        return record | {"resolvedSourceVersion": source_version} if source_version else record

    codebuild._make_build_record = create_resolved_record


if __name__ == "__main__":
    convert_maximum_concurrency()
    accept_metric_math()
    reject_duplicate_schedules()
    authorize_builds_by_project()
    resolve_build_source_version()
    install_request_recorder()
    sys.exit(main())
