"""A Lambda function that sends one DynamoDB request with its role, and returns the error code."""

from typing import Any

import boto3
from botocore.exceptions import ClientError


def handle_event(event: dict[str, Any], _context: object) -> str:
    try:
        getattr(boto3.client("dynamodb"), event["operation"])(**event["arguments"])
    except ClientError as error:
        return str(error.response["Error"]["Code"])
    return "allowed"
