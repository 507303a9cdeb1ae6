"""Validates the JSON requests that request_recorder.py recorded against botocore's API models.

ministack ignores a field that it does not know, and checks few limits.
"""

import json
import os
import sys

from aws_mock import list_violations, load_model


def main() -> int:
    request_count = 0
    violations: set[str] = set()
    with open(os.environ["HEADSYNC_AWS_REQUESTS"]) as lines:
        for line in lines:
            request = json.loads(line).get("request")
            if not request or not request["operation"]:
                continue
            shape = load_model(request["service"]).operation_model(request["operation"]).input_shape
            violations.update(list_violations(json.loads(request["body"]), shape, request["operation"]))
            request_count += 1
    print(*sorted(violations), f"{request_count} requests to AWS, {len(violations)} violations of a model", sep="\n")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
