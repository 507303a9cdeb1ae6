"""Adds, reads, updates, removes and purges a site with the client that openapi-python-client has generated."""

import sys
import time
from importlib import import_module
from typing import Any

URL, TOKEN, BUILDER_URL = sys.argv[1:]
SITE = "tenant"
TIMEOUT_SECONDS = 60

# The package exists only while the test runs, so a type checker cannot import it.
MODELS = import_module("client.models")
CLIENT = import_module("client").AuthenticatedClient(URL, token=TOKEN, raise_on_unexpected_status=True)


def call_operation(operation: str, *arguments: Any, expected_status: int = 200, **parameters: Any) -> Any:
    response = import_module(f"client.api.{operation}").sync_detailed(*arguments, client=CLIENT, **parameters)
    assert response.status_code == expected_status, f"{operation}: {response.status_code} {response.content}"
    return response.parsed


def sleep_before_retry(deadline: float) -> None:
    assert time.monotonic() < deadline, f"the lifecycle took more than {TIMEOUT_SECONDS} seconds"
    time.sleep(0.1)


def main() -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    reference = {"env": "TENANT_TOKEN"}
    definition = MODELS.SiteDefinition.from_dict(
        {
            "repo": "customer/shop",
            "debounce": "0s",
            "metadata": {"plan": "free"},
            "target": {"kind": "http", "url": f"{BUILDER_URL}/open/tenant", "headers": {"x-token": reference}},
            "secrets": [{"secret": reference, "value": "customer-token"}],
        }
    )
    call_operation("configuration.put_site", SITE, body=definition, if_none_match="*")
    call_operation("configuration.put_site", SITE, body=definition, if_none_match="*", expected_status=412)
    while [row.state for row in call_operation("sites.list_sites", site=SITE).items] != ["live"]:
        sleep_before_retry(deadline)

    site = call_operation("configuration.get_site", SITE)
    assert site.definition["metadata"] == {"plan": "free"}
    definition.metadata["plan"] = "team"
    etag = call_operation("configuration.put_site", SITE, body=definition, if_match=site.etag).etag
    assert [row.name for row in call_operation("configuration.list_site_definitions").items] == ["docs", SITE]

    assert "still configured" in call_operation("configuration.purge_site", SITE, expected_status=409).error
    call_operation("configuration.remove_site", SITE, if_match=etag)
    while not call_operation("configuration.purge_site", SITE).done:
        sleep_before_retry(deadline)
    call_operation("configuration.get_site", SITE, expected_status=404)


main()
