"""Calls every operation of the admin API, and checks each response against the API's OpenAPI description."""

import json
import sys
import urllib.request
from typing import Any

import jsonschema

URL, TOKEN, SITE = sys.argv[1:]


def send_request(method: str, path: str, body: Any = None) -> Any:
    data = None if method == "get" else json.dumps(body).encode()
    request = urllib.request.Request(URL + path, data, {"Authorization": f"Bearer {TOKEN}"}, method=method.upper())
    with urllib.request.urlopen(request) as response:
        return json.load(response) if path.startswith("/api") else response.read().decode()


def list_ids(path: str) -> list[str]:
    return [item["id"] for item in send_request("get", path)["items"]]


def main() -> None:
    api = send_request("get", "/api/openapi.json")
    assert {"/api/status", "/api/sites/{name}/repos/{command}"} <= api["paths"].keys(), list(api["paths"])
    first_window, second_window = list_ids("/api/windows")
    event = list_ids("/api/events")[0]
    deploy = list_ids(f"/api/sites/{SITE}/deploys")[0]
    # The values of the path parameters `id` and `name`, the queries and the bodies, by operation id.
    ids = {
        "retry_dead_letter": list_ids("/api/dead")[0],
        "get_window": first_window,
        "flush_window": first_window,
        "cancel_window": second_window,
        "get_event": event,
        "replay_event": event,
        "get_deploy": deploy,
        "get_deploy_log": deploy,
    }
    names = dict.fromkeys(["put_site", "remove_site", "purge_site", "revoke_token"], "added")
    queries = {"apply_config": "?dry=true", "purge_site": "?force=true", "retry_dead_letters": f"?all=true&site={SITE}"}
    bodies = {
        "apply_config": {"text": ""},
        "put_site": {"repo": "acme/docs", "target": {"kind": "repository_dispatch"}},
        "create_token": {"name": "added", "role": "viewer"},
    }
    for route, operations in api["paths"].items():
        # An import needs an empty store, and has its own test.
        for method, operation in operations.items() if route != "/api/import" else ():
            operation_id = operation["operationId"]
            path = route.format(name=names.get(operation_id, SITE), id=ids.get(operation_id), command="pause")
            print(method, path, file=sys.stderr)
            response = send_request(method, path + queries.get(operation_id, ""), bodies.get(operation_id))
            [content] = operation["responses"]["200"]["content"].values()
            jsonschema.validate(response, content["schema"] | {"components": api["components"]})


main()
