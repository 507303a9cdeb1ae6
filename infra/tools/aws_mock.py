"""A mock of AWS that accepts only what botocore's API models and its signer accept.

Each line on standard input starts a server on a loopback port, whose URL is printed. The process ends with its input.
`POST /_mock/OPERATION` sets an operation's responses, of which the last is repeated. Each has one of these forms:

- `{"output": {...}}`, with the members of the operation's output shape;
- `{"error": "Code", "message": "..."}`, with one of the operation's errors or a common one;
- `{"disconnect": true}`, which loses the response;
- `{"status": 200, "body": "..."}`, for the operation `Http`: a signed request to a user's own endpoint.

`GET /_mock` returns the requests so far, and the violations in them and in the responses.
"""

import functools
import json
import re
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

Json = dict[str, Any]

SECRET_ACCESS_KEY = "test"
MODEL_NAMES = {"states": "stepfunctions"}
COMMON_ERRORS = {"ThrottlingException": 400, "AccessDeniedException": 400, "ServiceUnavailable": 503}
SCALAR_TYPES: dict[str, type | tuple[type, ...]] = {"boolean": bool, "string": str, "blob": str}
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>\w+)/\d{8}/(?P<region>[^/]+)/(?P<service>[^/]+)/aws4_request, ?"
    r"SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>\w+)"
)


class ViolationError(Exception):
    """AWS would refuse the request, or would never send the response."""


@functools.cache
def load_model(signing_name: str) -> Any:
    return botocore.session.get_session().get_service_model(MODEL_NAMES.get(signing_name, signing_name))


def list_violations(value: Any, shape: Any, path: str) -> Iterator[str]:
    """botocore's own validator ignores enums, patterns and maximums."""
    if shape.type_name == "structure":
        yield from (f"{path}.{name} is missing" for name in shape.required_members if name not in value)
        for name, member in value.items():
            if name in shape.members:
                yield from list_violations(member, shape.members[name], f"{path}.{name}")
            else:
                yield f"{path}.{name} is not in the model"
        return
    if shape.type_name == "map":
        for name, member in value.items():
            yield from list_violations(member, shape.value, f"{path}.{name}")
        return
    if shape.type_name == "list":
        for item in value:
            yield from list_violations(item, shape.member, f"{path}[]")
    elif not isinstance(value, SCALAR_TYPES.get(shape.type_name, (int, float))):
        yield f"{path} is not of type {shape.type_name}"
        return
    size = len(value) if isinstance(value, str | list) else value
    if not shape.metadata.get("min", size) <= size <= shape.metadata.get("max", size):
        yield f"{path} has the size {size}"
    if value not in shape.metadata.get("enum", [value]):
        yield f"{path} is {value!r}, which is not in its enum"
    if "pattern" in shape.metadata and not re.fullmatch(shape.metadata["pattern"], value):
        yield f"{path} is {value!r}, which does not match its pattern"


def check_shape(value: Json, shape: Any) -> None:
    if violations := list(list_violations(value, shape, shape.name)):
        raise ViolationError("; ".join(violations))


def list_header_members(shape: Any) -> dict[str, str]:
    """Returns the header's name for each member that is sent as a header."""
    serializations = {name: member.serialization for name, member in shape.members.items()}
    return {name: value["name"] for name, value in serializations.items() if value.get("location") == "header"}


class MockServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.responses: dict[str, list[Json]] = {}
        self.requests: list[Json] = []
        self.violations: list[str] = []


class Handler(BaseHTTPRequestHandler):
    server: MockServer

    def handle_request(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/_mock":
            self.send_body(200, json.dumps({"requests": self.server.requests, "violations": self.server.violations}))
        elif self.path.startswith("/_mock/"):
            self.server.responses[self.path.removeprefix("/_mock/")] = json.loads(body)
            self.send_body(200, "")
        else:
            try:
                self.handle_signed_request(body)
            except ViolationError as violation:
                self.server.violations.append(f"{self.command} {self.path}: {violation}")
                self.send_body(400, json.dumps({"__type": "MockViolation", "message": str(violation)}))

    do_GET = do_POST = do_PUT = do_DELETE = handle_request

    def handle_signed_request(self, body: bytes) -> None:
        service, region = self.verify_signature(body)
        operation, parameters = self.parse_input(service, body)
        name = operation.name if operation else "Http"
        self.server.requests.append({"service": service, "region": region, "operation": name, "input": parameters})
        if operation:
            check_shape(parameters, operation.input_shape)
        responses = self.server.responses.get(name)
        if not responses:
            raise ViolationError(f"{name} has no response")
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        if "disconnect" in response:
            return
        if not operation:
            self.send_body(response["status"], response.get("body", ""))
        elif "error" in response:
            self.send_error_response(operation, response["error"], response.get("message", ""))
        else:
            self.send_output(operation.output_shape, response["output"])

    def verify_signature(self, body: bytes) -> tuple[str, str]:
        """Returns the service and the region of the signature."""
        fields = AUTHORIZATION.fullmatch(self.headers.get("authorization", ""))
        if not fields:
            raise ViolationError("the request is not signed")
        headers = {name: self.headers[name] for name in fields["headers"].split(";")}
        required_names = {"host", *(name.lower() for name in self.headers if name.lower().startswith("x-amz-"))}
        if unsigned_names := required_names - set(headers):
            raise ViolationError(f"the headers {unsigned_names} are not signed")
        request = AWSRequest(self.command, f"http://{self.headers['host']}{self.path}", headers, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = SigV4Auth(Credentials(fields["key"], SECRET_ACCESS_KEY), fields["service"], fields["region"])
        string_to_sign = signer.string_to_sign(request, signer.canonical_request(request))
        if signer.signature(string_to_sign, request) != fields["signature"]:
            raise ViolationError("the signature differs from botocore's")
        return fields["service"], fields["region"]

    def parse_input(self, service: str, body: bytes) -> tuple[Any, Json]:
        """Returns the operation's model and its input. The model is None for a request to a user's endpoint."""
        if target := self.headers.get("x-amz-target"):
            model = load_model(service)
            prefix, _, name = target.rpartition(".")
            expected = (model.metadata["targetPrefix"], f"application/x-amz-json-{model.metadata['jsonVersion']}")
            if (prefix, self.headers["content-type"]) != expected or name not in model.operation_names:
                raise ViolationError(f"{target} does not match the metadata {expected}")
            return model.operation_model(name), json.loads(body)
        if service != "execute-api":
            model = load_model(service)
            for operation in map(model.operation_model, model.operation_names):
                route = re.sub(r"\{(\w+)\+?\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
                if operation.http["method"] == self.command and (match := re.fullmatch(route, self.path)):
                    labels = {name: unquote(value) for name, value in match.groupdict().items()}
                    return operation, labels | self.parse_rest_members(operation.input_shape, body)
        return None, {"method": self.command, "path": self.path, "body": body.decode()}

    def parse_rest_members(self, shape: Any, body: bytes) -> Json:
        headers = list_header_members(shape)
        members: Json = {name: self.headers[header] for name, header in headers.items() if header in self.headers}
        if payload_name := shape.serialization.get("payload"):
            return members | {payload_name: body.decode()}
        body_members: Json = json.loads(body or "{}")
        return members | body_members

    def send_output(self, shape: Any, output: Json) -> None:
        check_shape(output, shape)
        headers = {header: output[name] for name, header in list_header_members(shape).items() if name in output}
        payload_name = shape.serialization.get("payload")
        body = output.get(payload_name, "") if payload_name else json.dumps(output)
        self.send_body(output.get("StatusCode", 200), body, headers)

    def send_error_response(self, operation: Any, code: str, message: str) -> None:
        errors = {shape.name: shape.metadata.get("error", {}) for shape in operation.error_shapes}
        statuses = COMMON_ERRORS | {name: error.get("httpStatusCode", 400) for name, error in errors.items()}
        if code not in statuses:
            raise ViolationError(f"{operation.name} has no error {code}")
        if "x-amz-target" in self.headers:
            self.send_body(statuses[code], json.dumps({"__type": code, "message": message}))
        else:
            self.send_body(statuses[code], json.dumps({"message": message}), {"x-amzn-ErrorType": code})

    def send_body(self, status: int, body: str, headers: dict[str, str] | None = None) -> None:
        self.send_response_only(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


def main() -> None:
    # The first request of a service would otherwise wait for its model, and could time out.
    for signing_name in ("amplify", "codebuild", "codepipeline", "events", "lambda", "states"):
        load_model(signing_name)
    for _ in sys.stdin:
        server = MockServer()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"http://127.0.0.1:{server.server_port}", flush=True)


if __name__ == "__main__":
    main()
