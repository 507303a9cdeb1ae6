"""Records each request that a function sends to ministack, with its role's policies.

iam_check.mjs and model_check.py read the result. The recorder runs in ministack's process, and appends JSON lines to
the file that HEADSYNC_AWS_REQUESTS names.
"""

import hashlib
import json
import os
import re
from collections.abc import Awaitable, Callable
from typing import Any

import ministack.app
from ministack.core import iam_evaluator
from ministack.services import iam, sts

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

CREDENTIAL_SCOPE = re.compile(r"Credential=(?P<access_key>\w+)/\d+/(?P<region>[^/]+)/(?P<service>[^/]+)/")
ROLE_SESSION = re.compile(r"arn:aws:sts::(?P<account>\d+):assumed-role/(?P<role_name>[^/]+)/.+")


def describe_role(account: str, role_name: str) -> dict[str, Any]:
    """Returns the role's current policies, as SAM's translator and CloudFormation have deployed them."""
    role = iam._roles.get_scoped(account, None, role_name) or {}
    documents = dict(role.get("InlinePolicies") or {})
    for arn in role.get("AttachedPolicies", []):
        documents[arn] = iam_evaluator._resolve_managed_policy_document(arn, account)
    return {"name": role_name, "account": account, "policies": documents}


class RequestRecorder:
    """ASGI middleware."""

    def __init__(self, output_path: str) -> None:
        self.app = ministack.app.app
        # Concurrent emulators share the file, so each line is one appending write.
        self.descriptor = os.open(output_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self.recorded_role_ids: set[str] = set()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope.get("headers", [])}
        credential = CREDENTIAL_SCOPE.search(headers.get("authorization", ""))
        session = sts._sessions.get(credential["access_key"], {}) if credential else {}
        role = ROLE_SESSION.fullmatch(session.get("Arn", ""))
        # An invocation can outlive its stack, whose roles are then deleted.
        if not credential or not role or not iam._roles.get_scoped(role["account"], None, role["role_name"]):
            await self.app(scope, receive, send)
            return

        request = {
            "role_id": self.record_role(role["account"], role["role_name"]),
            "service": credential["service"],
            "region": credential["region"],
            "operation": headers.get("x-amz-target", "").rpartition(".")[2],
            "method": scope["method"],
            "path": scope["raw_path"].decode(),
        }
        if function_url := ministack.app._parse_lambda_url(headers.get("host", ""), scope["path"]):
            request["function_arn"] = ministack.app._function_url_auth_target(function_url[0])[0]
        chunks: list[bytes] = []

        async def receive_and_record() -> Message:
            message = await receive()
            if message["type"] == "http.request":
                chunks.append(message.get("body", b""))
                if not message.get("more_body"):
                    self.append_line({"request": request | {"body": b"".join(chunks).decode(errors="replace")}})
            return message

        await self.app(scope, receive_and_record, send)

    def record_role(self, account: str, role_name: str) -> str:
        """Returns an id that changes with the role's policies, because a test may update the stack."""
        role = describe_role(account, role_name)
        role_id = hashlib.sha256(repr(role).encode()).hexdigest()[:16]
        if role_id not in self.recorded_role_ids:
            self.recorded_role_ids.add(role_id)
            self.append_line({"role": role | {"id": role_id}})
        return role_id

    def append_line(self, record: dict[str, Any]) -> None:
        os.write(self.descriptor, f"{json.dumps(record)}\n".encode())


def install_request_recorder() -> None:
    if output_path := os.environ.get("HEADSYNC_AWS_REQUESTS"):
        ministack.app.app = RequestRecorder(output_path)
