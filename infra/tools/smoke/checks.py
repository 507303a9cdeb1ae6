"""The behaviour that an emulator cannot establish."""

import io
import ipaddress
import json
import urllib.error
import urllib.request
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from smoke.aws import (
    delete_stack,
    get_client,
    list_items,
    resolve_function_url,
    set_point_in_time_recovery,
    wait_for_backup,
    wait_for_table,
)
from smoke.installation import Installation, Stack
from smoke.process import ProgramError, run_program, wait_until

# RFC 5737 reserves this range for documentation, so no client has such an address.
UNUSED_NETWORK = ipaddress.IPv4Network("192.0.2.0/24")
DENIED = "AccessDeniedException"

# For each function's role: an operation, a partition key and the expected outcome.
ROLE_REQUESTS = {
    "Receiver": [
        ("get_item", "config", "allowed"),
        ("put_item", "healthz", "allowed"),
        ("get_item", "tokens", DENIED),
        ("put_item", "config", DENIED),
        ("transact_write_items", "config", DENIED),
    ],
    "Worker": [
        ("put_item", "healthz", "allowed"),
        ("put_item", "config", DENIED),
        ("put_item", "tokens", DENIED),
        ("transact_write_items", "audit", DENIED),
    ],
}


def assert_equal(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, and got {actual!r}")


def assert_fails(action: Callable[[], object], *expected_texts: str) -> None:
    try:
        action()
    except ProgramError as error:
        if not all(text in str(error) for text in expected_texts):
            raise
    else:
        raise AssertionError(f"expected a failure with {expected_texts}")


def verify_two_stacks(installation: Installation) -> None:
    """Both stacks accept a configuration, and each has its own schedule."""
    stacks = [installation.default_stack, installation.iam_stack]
    for stack in stacks:
        stack.run_command("apply")
    schedules = list_items("scheduler", "list_schedules", "Schedules[].Target.Arn")
    for stack in stacks:
        assert_equal(sum(arn.endswith(find_function(stack, "Reconciler")) for arn in schedules), 1)


def verify_contracts(installation: Installation) -> None:
    """Runs the test `on_real_accounts`: the GitHub client, the store, transactions and loop detection."""
    options = installation.options
    variables = {"SMOKE_REPO": options.repo, "SMOKE_API_URL": options.api_url}
    variables |= installation.default_stack.variables | {"HEADSYNC_BINARY": str(installation.command_path)}
    output = run_program([options.test_binary, "--ignored", "--exact", "smoke::on_real_accounts"], variables=variables)
    assert_equal("1 passed" in output, True)


def find_function(stack: Stack, name: str) -> str:
    resource = get_client("cloudformation").describe_stack_resource(
        StackName=stack.name, LogicalResourceId=f"{name}Function"
    )
    return str(resource["StackResourceDetail"]["PhysicalResourceId"])


def create_probe(stack: Stack, function: str) -> str:
    """Only Lambda can assume a function's role, so the requests must come from another function."""
    client = get_client("lambda")
    package = io.BytesIO()
    with zipfile.ZipFile(package, "w") as archive:
        archive.write(Path(__file__).with_name("probe.py"), "probe.py")
    name = f"{stack.name}-probe-{function}"
    client.create_function(
        FunctionName=name,
        Role=client.get_function_configuration(FunctionName=find_function(stack, function))["Role"],
        Runtime="python3.14",
        Handler="probe.handle_event",
        Code={"ZipFile": package.getvalue()},
        Timeout=60,
    )
    client.get_waiter("function_active_v2").wait(FunctionName=name)
    return name


def verify_iam_conditions(installation: Installation) -> None:
    stack = installation.default_stack
    for function, requests in ROLE_REQUESTS.items():
        probe_name = create_probe(stack, function)
        for operation, partition, expected in requests:
            key = {"pk": {"S": partition}, "sk": {"S": "smoke"}}
            arguments: dict[str, Any] = {"TableName": stack.outputs["TableName"]}
            arguments["Key" if operation == "get_item" else "Item"] = key
            if operation == "transact_write_items":
                arguments = {"TransactItems": [{"Put": arguments}]}
            event = json.dumps({"operation": operation, "arguments": arguments})
            outcome = json.load(get_client("lambda").invoke(FunctionName=probe_name, Payload=event)["Payload"])
            assert_equal((function, operation, partition, outcome), (function, operation, partition, expected))


def post_unsigned_webhook(url: str) -> int:
    """Returns the status. The request claims to come from UNUSED_NETWORK."""
    request = urllib.request.Request(url, b"{}", {"X-Forwarded-For": str(UNUSED_NETWORK[1])})
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return int(response.status)
    except urllib.error.HTTPError as error:
        return error.code


def verify_source_address(installation: Installation) -> None:
    """`only_github` must use the connection's address, and ignore X-Forwarded-For."""
    stack = installation.default_stack

    def wait_for_status(networks: list[str], expected_status: int) -> None:
        stack.write_config(f"webhook_addresses = {json.dumps(networks)}\n[inbound]\nonly_github = true")
        stack.run_command("apply")
        url = stack.variables["HEADSYNC_WEBHOOK_URL"]
        wait_until(f"a webhook gets {expected_status}", lambda: post_unsigned_webhook(url) == expected_status, 180)

    wait_for_status([str(UNUSED_NETWORK)], 403)
    # The address is now accepted, so the missing signature is the cause.
    wait_for_status(["::/0", *map(str, ipaddress.IPv4Network("0.0.0.0/0").address_exclude(UNUSED_NETWORK))], 401)


def verify_admin_authentication(installation: Installation) -> None:
    stack = installation.iam_stack
    assert_fails(lambda: stack.run_command("status", HEADSYNC_SIGV4_URL=""), "403", "HEADSYNC_SIGV4_URL")
    assert_fails(lambda: stack.run_command("status", HEADSYNC_ADMIN_TOKEN="wrong"), "token")
    admin_url = stack.variables["HEADSYNC_URL"]
    stack.deploy(*([] if admin_url == stack.outputs["AdminUrl"] else ["--admin-url", admin_url]))
    # Lambda must accept the signature of a path and a query that need percent-encoding.
    assert_fails(lambda: stack.run_command("history", "a b+c", "--repo", "a/* ~+"), "site")


def deploy_sites(installation: Installation, targets: Mapping[str, str]) -> str:
    """Applies one site for each target, waits until each is live, and returns their commit."""
    stack = installation.iam_stack
    common_keys = f"repo = {json.dumps(installation.options.repo)}\ndebounce = '0s'\nretry.attempts = 2"
    tables = [f"[[site]]\nname = '{name}'\n{common_keys}\ntarget = {{ {keys} }}\n" for name, keys in targets.items()]
    stack.write_config("".join(tables))
    stack.run_command("apply")
    rows = [wait_for_row(stack, name, lambda row: row["state"] == "live") for name in targets]
    return str(rows[0]["live"])


def wait_for_row(stack: Stack, site: str, is_expected: Callable[[Any], object]) -> Any:
    rows: list[Any] = []

    def is_done() -> bool:
        rows[:] = stack.read_json("status", site)
        if any(row["state"] in ("dead", "failed", "unreachable") for row in rows):
            raise AssertionError(f"the site {site} has failed: {rows}")
        return any(map(is_expected, rows))

    wait_until(f"the site {site} is deployed", is_done, 1800)
    return rows[0]


def format_lambda_target(installation: Installation) -> str:
    return f"kind = 'lambda', function = '{installation.targets['FunctionArn']}'"


def verify_native_targets(installation: Installation) -> None:
    outputs, options = installation.targets, installation.options
    project = outputs["ProjectArn"].rpartition("/")[2]
    url = resolve_function_url(outputs["FunctionUrl"])
    targets = {
        "codebuild": f"kind = 'codebuild', project = '{project}'",
        "stepfunctions": f"kind = 'stepfunctions', state_machine = '{outputs['StateMachineArn']}'",
        "lambda": format_lambda_target(installation),
        "sigv4": f"kind = 'http', url = '{url}', sigv4 = 'lambda'",
    }
    if options.pipeline_arn:
        targets["codepipeline"] = f"kind = 'codepipeline', pipeline = '{options.pipeline_arn.rpartition(':')[2]}'"
    if options.amplify_branch_arn:
        targets["amplify"] = f"kind = 'amplify', app_id = '{options.amplify_branch_arn.split('/')[1]}'"
    print(f"      targets: {', '.join(targets)}", flush=True)
    commit = deploy_sites(installation, targets)

    build_ids = list_items("codebuild", "list_builds_for_project", "ids", projectName=project)
    builds = get_client("codebuild").batch_get_builds(ids=build_ids)["builds"]
    assert_equal([(build["sourceVersion"], build["buildStatus"]) for build in builds], [(commit, "SUCCEEDED")])
    [execution_arn] = list_items(
        "stepfunctions", "list_executions", "executions[].executionArn", stateMachineArn=outputs["StateMachineArn"]
    )
    execution = get_client("stepfunctions").describe_execution(executionArn=execution_arn)
    assert_equal((commit in execution["input"], execution["status"]), (True, "SUCCEEDED"))


def verify_restore(installation: Installation) -> None:
    """Backs up the table, deletes the stack, and deploys it again on a restored table."""
    stack, dynamodb = installation.iam_stack, get_client("dynamodb")
    commit = deploy_sites(installation, {"pinned": format_lambda_target(installation)})
    stack.run_command("pin", "pinned", commit)
    expected_row = wait_for_row(stack, "pinned", lambda row: row["state"] == "pinned")
    expected_history = stack.read_json("history", "pinned")

    backup = dynamodb.create_backup(TableName=stack.outputs["TableName"], BackupName=stack.name)
    backup_arn, table = backup["BackupDetails"]["BackupArn"], f"{stack.name}-restored"
    wait_for_backup(backup_arn)
    delete_stack(stack.name)
    print(f"      restoring {table}", flush=True)
    dynamodb.restore_table_from_backup(TargetTableName=table, BackupArn=backup_arn)
    wait_for_table(table)

    adoption = {"ExistingTableName": table, "ExistingKeyArn": stack.outputs["KeySecret"]}
    assert_fails(lambda: stack.deploy("--no-apply", **adoption), "update-time-to-live", "update-continuous-backups")
    ttl = {"Enabled": True, "AttributeName": "expires_at"}
    dynamodb.update_time_to_live(TableName=table, TimeToLiveSpecification=ttl)
    set_point_in_time_recovery(table, True)
    stack.deploy("--no-apply", **adoption)

    # A restore deploys the pinned commit again, with a `sequence` that skips any lost deploy.
    stack.run_command("sweep")
    row = wait_for_row(stack, "pinned", lambda row: row["sequence"] > expected_row["sequence"] + 1 and row["live"])
    for name in ("hold", "live"):
        assert_equal((name, row[name]), (name, expected_row[name]))
    history = stack.read_json("history", "pinned")
    assert_equal([entry for entry in expected_history if entry not in history], [])


CHECKS: dict[str, Callable[[Installation], None]] = {
    "two-stacks": verify_two_stacks,
    "contracts": verify_contracts,
    "source-address": verify_source_address,
    "iam-conditions": verify_iam_conditions,
    "admin-authentication": verify_admin_authentication,
    "native-targets": verify_native_targets,
    "restore": verify_restore,
}
