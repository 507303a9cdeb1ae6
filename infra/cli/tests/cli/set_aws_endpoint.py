"""Points the receiver and the worker at the given endpoint for DynamoDB and SQS. An empty argument reverts that."""

import os
import sys

import boto3

ENDPOINT_VARIABLES = dict.fromkeys(("AWS_ENDPOINT_URL_DYNAMODB", "AWS_ENDPOINT_URL_SQS"), sys.argv[1])


def set_visibility_timeout(seconds: int) -> None:
    sqs = boto3.client("sqs")
    for queue in ("HEADSYNC_OBSERVE_QUEUE", "HEADSYNC_DRIVE_QUEUE", "HEADSYNC_ROUTE_QUEUE"):
        sqs.set_queue_attributes(QueueUrl=os.environ[queue], Attributes={"VisibilityTimeout": str(seconds)})


# An interrupted worker would otherwise block its repo's message group during the tests that follow.
set_visibility_timeout(10)
client = boto3.client("lambda")
for function in client.list_functions()["Functions"]:
    if "Receiver" in function["FunctionName"] or "Worker" in function["FunctionName"]:
        variables = {
            name: value for name, value in (function["Environment"]["Variables"] | ENDPOINT_VARIABLES).items() if value
        }
        client.update_function_configuration(
            FunctionName=function["FunctionName"], Environment={"Variables": variables}
        )
if not sys.argv[1]:
    set_visibility_timeout(360)
