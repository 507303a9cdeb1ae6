"""Fails if an operation in the OpenAPI description ignores a token's role or scope."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from access_fixture import (
    CANARY,
    Rollout,
    call_api,
    call_as_admin,
    create_scoped_tokens,
    create_token,
    load_rollouts,
    read_protected_state,
)

ROLES = ["viewer", "operator", "admin"]

# These lists are independent of the server's table, so that a wrong entry there is detected.
ADMIN_PATHS = ("/api/config", "/api/tokens", "/api/audit", "/api/export", "/api/import", "/api/sites/{name}/purge")
SCOPED_PATHS = ("/api/sites", "/api/status", "/api/overview", "/api/dead")
SITE_INDEPENDENT_PATHS = ("/api/info", "/api/openapi.json", "/api/whoami")


@dataclass
class Operation:
    method: str
    template: str
    role: str
    scope_rule: str
    query_names: set[str]

    def build_path(self, query: dict[str, str], **values: str) -> str:
        values = {"command": "pause", **values}
        path = re.sub(r"\{(\w+)\}", lambda match: quote(values.get(match[1], "missing"), safe=""), self.template)
        return f"{path}?{urlencode(query)}"

    def build_rollout_path(self, rollout: Rollout, site: str, repo: str | None) -> str:
        resource_id = rollout.dead_letter_id if self.template.startswith("/api/dead") else rollout.deploy_id
        return self.build_path({} if repo is None else {"repo": repo}, name=site, id=resource_id)


def iter_operations() -> Iterator[Operation]:
    for template, methods in call_as_admin("/api/openapi.json")["paths"].items():
        for method, operation in methods.items():
            assert "x-required-role" in operation, f"{method} {template} has no access rule"
            names = {parameter["name"] for parameter in operation.get("parameters", []) if parameter["in"] == "query"}
            yield Operation(method, template, operation["x-required-role"], operation["x-scope-rule"], names)


def check_declared_rule(operation: Operation) -> None:
    if operation.template.startswith(ADMIN_PATHS) or operation.method in ("put", "delete"):
        assert (operation.role, operation.scope_rule) == ("admin", "unrestricted"), operation
    assert operation.method == "get" or operation.role != "viewer", operation
    assert (operation.scope_rule == "any") == (operation.template in SITE_INDEPENDENT_PATHS), operation
    assert operation.scope_rule in ("any", "unrestricted") or operation.template.startswith(SCOPED_PATHS), operation


def check_roles(operation: Operation, tokens: dict[str, str]) -> None:
    # The resources do not exist and the body is missing, so a permitted request changes nothing.
    path = operation.build_path({})
    for token in ("", tokens["revoked"]):
        assert call_api(token, operation.method, path).status == 401, operation
    for role in ROLES:
        status = call_api(tokens[role], operation.method, path).status
        is_permitted = ROLES.index(role) >= ROLES.index(operation.role)
        assert status not in (401, 403) if is_permitted else status == 403, (operation, role, status)


def check_foreign_resource(operation: Operation, token: str, rollout: Rollout) -> None:
    """Selects `rollout` in every way that the API has."""
    for site, repo in itertools.product([rollout.site, "own"], [None, "", rollout.repo, rollout.repo_id, "fleet/own"]):
        path = operation.build_rollout_path(rollout, site, repo)
        response = call_api(token, operation.method, path)
        assert CANARY in path or CANARY not in response.text, (operation, path, response.text)
        selects_repo = "repo" in operation.query_names
        is_own = (site == "own" and not (selects_repo and repo)) or (
            selects_repo and (site, repo) == ("fleet", "fleet/own")
        )
        if repo and site == "own" and operation.template.endswith("/why") and response.status == 200:
            # It explains a missing rollout, in the same words as for a repo that does not exist.
            missing = call_api(token, "get", operation.build_rollout_path(rollout, site, "missing/repo"))
            assert response.text == missing.text.replace("missing/repo", repo), (path, response.text)
        elif "{id}" in operation.template or not is_own:
            assert response.status in (403, 404), (operation, path, response.status, response.text)


def check_listing(operation: Operation, token: str, rollouts: list[Rollout]) -> None:
    filters: list[dict[str, str]] = [{}, {"behind": "true"}, {"state": "dead"}, {"search": "can"}, {"site": "fleet"}]
    if "all" in operation.query_names:
        filters = [{**query, "all": "true"} for query in filters]
        filters += [{"ids": rollout.dead_letter_id} for rollout in rollouts]
    for query in filters:
        cursor: dict[str, str] = {}
        while True:
            response = call_api(token, operation.method, operation.build_path({**query, **cursor, "limit": "1"}))
            assert response.status == 200, (operation, query, response.text)
            assert CANARY in query.get("ids", "") or CANARY not in response.text, (operation, query, response.text)
            next_cursor = json.loads(response.text).get("next")
            if not next_cursor or "after" not in operation.query_names:
                break
            cursor = {"after": next_cursor}


def check_scope(operation: Operation, token: str, foreign_rollouts: list[Rollout]) -> None:
    if operation.scope_rule == "unrestricted":
        assert call_api(token, operation.method, operation.build_path({}, name="own")).status == 403, operation
    elif "{" in operation.template:
        for rollout in foreign_rollouts:
            check_foreign_resource(operation, token, rollout)
    else:
        check_listing(operation, token, foreign_rollouts)


def check_own_resource(operation: Operation, token: str, rollout: Rollout) -> None:
    if operation.method == "get" and operation.scope_rule != "unrestricted":
        response = call_api(token, "get", operation.build_rollout_path(rollout, rollout.site, None))
        assert response.status == 200, (operation, response.text)


def main() -> None:
    tokens = {role: create_token(role, role) for role in ROLES} | {"revoked": create_token("revoked", "admin")}
    call_as_admin("/api/tokens/revoked", "delete")
    scoped_tokens = create_scoped_tokens()
    rollouts = load_rollouts()
    foreign_rollouts = [rollout for rollout in rollouts.values() if CANARY in rollout.repo]
    operations = list(iter_operations())
    state = read_protected_state()
    for operation in operations:
        check_declared_rule(operation)
        check_roles(operation, tokens)
        for token in scoped_tokens.values():
            check_own_resource(operation, token, rollouts["acme/own"])
            check_scope(operation, token, foreign_rollouts)
    assert read_protected_state() == state
    for name, expected in (("site-scoped", ["acme/own"]), ("repo-scoped", ["acme/own", "fleet/own"])):
        rows = json.loads(call_api(scoped_tokens[name], "get", "/api/status").text)["items"]
        assert sorted(row["repo"] for row in rows) == expected, rows
        assert json.loads(call_api(scoped_tokens[name], "get", "/api/overview").text)["counts"]["total"] == len(
            expected
        )
    print(f"checked {len(operations)} operations")


main()
