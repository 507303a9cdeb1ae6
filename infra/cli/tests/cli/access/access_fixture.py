"""The client, the tokens and the resources that the route checks share. `routes.rs` starts the server."""

import http.client
import json
import sys
from dataclasses import dataclass
from email.message import Message
from typing import Any
from urllib.parse import urlencode, urlsplit

URL, ADMIN_TOKEN = sys.argv[1:]

# Part of every name that is outside the scope of both scoped tokens.
CANARY = "canary"


@dataclass
class Response:
    status: int
    headers: Message
    text: str


@dataclass
class Rollout:
    site: str
    repo: str
    repo_id: str
    dead_letter_id: str
    deploy_id: str


def send_request(method: str, path: str, headers: dict[str, str], body: str | None = None) -> Response:
    connection = http.client.HTTPConnection(urlsplit(URL).netloc, timeout=60)
    connection.request(method.upper(), path, body, headers)
    response = connection.getresponse()
    result = Response(response.status, response.headers, response.read().decode())
    connection.close()
    return result


def call_api(token: str, method: str, path: str, body: Any = None) -> Response:
    return send_request(method, path, {"Authorization": f"Bearer {token}"}, None if body is None else json.dumps(body))


def call_as_admin(path: str, method: str = "get", body: Any = None) -> Any:
    response = call_api(ADMIN_TOKEN, method, path, body)
    assert response.status == 200, (path, response.text)
    return json.loads(response.text)


def create_token(name: str, role: str, **scope: list[str]) -> str:
    return str(call_as_admin("/api/tokens", "post", {"name": name, "role": role, **scope})["token"])


def load_rollouts() -> dict[str, Rollout]:
    """Returns the rollouts by repo name."""
    letter_ids = {letter["repo"]: letter["id"] for letter in call_as_admin("/api/dead")["items"]}
    rollouts = {}
    for row in call_as_admin("/api/status")["items"]:
        site, repo = row["site"], row["repo"]
        deploy_id = call_as_admin(f"/api/sites/{site}/deploys?{urlencode({'repo': repo})}")["items"][0]["id"]
        rollouts[repo] = Rollout(site, repo, str(row["repo_id"]), letter_ids[repo], deploy_id)
    return rollouts


def read_protected_state() -> Any:
    """Returns the state that neither a viewer nor a scoped token can change."""
    paths = ["/api/sites/canary/history", "/api/sites/fleet/history?repo=fleet/canary", "/api/tokens"]
    holds = [row["hold"] for row in call_as_admin("/api/status")["items"] if CANARY in row["repo"]]
    return [*map(call_as_admin, paths), holds, call_as_admin("/api/info")["config_version"]]


def create_scoped_tokens() -> dict[str, str]:
    """They are admins, so that only the scope can cause a refusal."""
    return {
        "site-scoped": create_token("site-scoped", "admin", sites=["own"]),
        "repo-scoped": create_token("repo-scoped", "admin", repos=["acme/*", "fleet/own"]),
    }
