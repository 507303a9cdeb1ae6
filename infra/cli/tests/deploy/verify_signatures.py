"""Recomputes the signature of each request in a JSON file with botocore, and fails if one differs."""

import json
import re
import sys
from pathlib import Path

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

signer = SigV4Auth(Credentials("environment", "secret"), "lambda", "eu-west-1")
for recorded in json.loads(Path(sys.argv[1]).read_text()):
    fields = dict(re.findall(r"(\w+)=([^,]+)", recorded["headers"]["authorization"]))
    headers = {name: recorded["headers"][name] for name in fields["SignedHeaders"].split(";")}
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(headers), headers
    request = AWSRequest(recorded["method"], recorded["url"], headers, recorded["body"].encode())
    request.context["timestamp"] = headers["x-amz-date"]
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert (fields["Credential"], fields["Signature"]) == (signer.scope(request), expected), recorded["url"]
