"""Keeps the server from sending a request to a host that schemathesis has generated."""

from importlib import import_module
from typing import Any


def before_call(context: Any, case: Any, kwargs: Any) -> None:
    if case.path == "/api/config" and case.method.upper() == "PUT":
        case.query = {"dry": "true"}
    # A site whose repo does not exist never calls its target.
    if case.path == "/api/sites/{name}" and isinstance(case.body, dict) and "repo" in case.body:
        case.body["repo"] = "absent/absent"


# The package is in an environment of its own, so a type checker cannot import it.
import_module("schemathesis").hook(before_call)
