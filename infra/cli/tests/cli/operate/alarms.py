"""The AWS calls of the test that the stack's functions emit the metrics that the template's alarms name."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
from samtranslator.yaml_helper import yaml_parse

STACK = "headsync"
TEMPLATE = Path(__file__).resolve().parents[5] / "template.yaml"
TOKEN_PARAMETER = f"{os.environ['HEADSYNC_SECRET_PREFIX']}/receiver/alarms-token"


def list_alarm_metrics() -> Iterator[tuple[str, str]]:
    """Yields the namespace and the name of each metric that is not one of AWS's own."""
    for resource in yaml_parse(TEMPLATE.read_text())["Resources"].values():
        if resource["Type"] == "AWS::CloudWatch::Alarm":
            alarm = resource["Properties"]
            metrics = [query["MetricStat"]["Metric"] for query in alarm.get("Metrics", []) if "MetricStat" in query]
            for metric in metrics or [alarm]:
                if metric["Namespace"] != "AWS/Lambda":
                    yield metric["Namespace"]["Fn::Sub"].replace("${AWS::StackName}", STACK), metric["MetricName"]


def get_physical_id(logical_id: str) -> Any:
    resource = boto3.client("cloudformation").describe_stack_resource(StackName=STACK, LogicalResourceId=logical_id)
    return resource["StackResourceDetail"]["PhysicalResourceId"]


def list_logged_metrics(since_millisecond: int) -> Iterator[tuple[str, str]]:
    paginator = boto3.client("logs").get_paginator("filter_log_events")
    for group in map(get_physical_id, ("ReceiverLogs", "WorkerLogs", "ReconcilerLogs")):
        pages = paginator.paginate(logGroupName=group, startTime=since_millisecond)
        messages = (event["message"] for page in pages for event in page["events"])
        for line in (json.loads(message) for message in messages if '"CloudWatchMetrics"' in message):
            for directive in line["_aws"]["CloudWatchMetrics"]:
                yield from ((directive["Namespace"], metric["Name"]) for metric in directive["Metrics"])


match sys.argv[1:]:
    case ["put-token"]:
        boto3.client("ssm").put_parameter(Name=TOKEN_PARAMETER, Value="token", Type="SecureString", Overwrite=True)
    case ["delete-token"]:
        boto3.client("ssm").delete_parameter(Name=TOKEN_PARAMETER)
    case ["invoke-reconciler"]:
        boto3.client("lambda").invoke(FunctionName=get_physical_id("ReconcilerFunction"))
    case ["list-missing-metrics", since_millisecond]:
        expected = set(list_alarm_metrics())
        assert expected, "the template has no alarm"
        print(json.dumps(sorted(expected - set(list_logged_metrics(int(since_millisecond))))))
    case arguments:
        sys.exit(f"unknown arguments: {arguments}")
