"""Checks template.yaml with SAM's translator and CloudFormation's resource schemas. It sends no request."""

import json
import os
import unittest
from pathlib import Path
from typing import Any

from cfnlint.api import lint
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
from translation import ACCOUNT, REGION, Json, ParameterError, Stack, resolve_stack, to_list, translate_template

ROOT = Path(__file__).resolve().parents[2]
RELEASED_TEMPLATE = ROOT / "infra/cli/tests/format-1/template.yaml"
TEMPLATE = Path(os.environ.get("HEADSYNC_TEMPLATE", ROOT / "template.yaml"))
FUNCTIONS = ("Receiver", "Worker", "Reconciler", "Admin", "Archive")
NEW_ACCOUNT_CONCURRENCY = 10


def format_arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}"


UUID = "11111111-2222-3333-4444-555555555555"
KMS_KEY = format_arn("kms", f"key/{UUID}")
BOUNDARY = f"arn:aws:iam::{ACCOUNT}:policy/boundary"
ADOPTION = {"ExistingTableName": "restored", "ExistingKeyArn": format_arn("secretsmanager", "secret:Key-abc-AbC123")}
DOMAIN = {"DomainName": "hooks.example.com", "CertificateArn": format_arn("acm", f"certificate/{UUID}")}
OPTIONS = {
    "capacity": {"Size": "large", "MaxWorkers": "0", "Architecture": "arm64"},
    "vpc": {"SubnetIds": "subnet-0123abcd,subnet-4567abcd", "SecurityGroupIds": "sg-0123abcd"},
    "extra CA": {"ExtraCaLayerArn": format_arn("lambda", "layer:ca:1")},
    "boundary": {"PermissionsBoundaryArn": BOUNDARY},
    "kms": {"KmsKeyArn": KMS_KEY},
    "domain": DOMAIN | {"HostedZoneId": "Z0123456789"},
    "iam": {"AdminAuth": "iam"},
    "alarms": {"AlarmEmail": "ops@example.com", "AlarmTopicArn": format_arn("sns", "paging")},
    "targets": {
        "EventBuses": "default,deploys-*",
        "CodeBuildProjects": format_arn("codebuild", "project/docs"),
        "CodePipelines": format_arn("codepipeline", "docs"),
        "AmplifyBranches": ",".join(format_arn("amplify", f"apps/d1/branches/{name}") for name in ("main", "next")),
        "StateMachines": ",".join(format_arn("states", f"stateMachine:{name}") for name in ("docs", "blog-*")),
        "LambdaFunctions": format_arn("lambda", "function:invoked"),
        "HttpApis": format_arn("execute-api", "a1/prod/POST/deploy"),
        "FunctionUrls": format_arn("lambda", "function:signed"),
    },
}
ALL_OPTIONS = {name: value for parameters in OPTIONS.values() for name, value in parameters.items()}


def list_grants(stack: Stack, function: str, action: str) -> list[Any]:
    """Returns the resources on which the function's role allows `action`."""
    statements = (statement for statement in stack.list_statements(function) if statement["Effect"] == "Allow")
    matching = (statement for statement in statements if action in to_list(statement["Action"]))
    return [resource for statement in matching for resource in to_list(statement["Resource"])]


def get_schema(resource: Json) -> Json:
    schema: Json = PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, resource["Type"]).schema
    return schema


def select_properties(resource: Json, pointers: list[str]) -> Json:
    """Returns the top-level properties that contain a schema's JSON pointers."""
    names = {pointer.split("/")[2] for pointer in pointers}
    return {name: value for name, value in resource.get("Properties", {}).items() if name in names}


def select_create_only_properties(resource: Json) -> Json:
    schema = get_schema(resource)
    pointers = schema.get("createOnlyProperties", []) + schema.get("conditionalCreateOnlyProperties", [])
    # Secrets Manager keeps the secret but generates a new value if GenerateSecretString changes.
    return select_properties(resource, [*pointers, "/properties/GenerateSecretString"])


def list_replaced_ids(before: Stack, after: Stack) -> set[str]:
    """Returns the resources that an update would remove or replace."""
    return {
        logical_id
        for logical_id, resource in before.resources.items()
        if after.resources.get(logical_id, {}).get("Type") != resource["Type"]
        or select_create_only_properties(resource) != select_create_only_properties(after.resources[logical_id])
    }


class ParameterTests(unittest.TestCase):
    def test_each_parameter_set_passes_cfn_lint(self) -> None:
        parameter_sets = {"defaults": {}, "all": ALL_OPTIONS, "all with adoption": ALL_OPTIONS | ADOPTION}
        # Each set takes two seconds. infra/lint checks the references between conditional resources for all sets.
        if os.environ.get("HEADSYNC_LINT_EACH_OPTION"):
            parameter_sets |= OPTIONS | {"adoption": ADOPTION}
        for name, parameters in parameter_sets.items():
            with self.subTest(name):
                stack = resolve_stack(TEMPLATE, parameters)
                text = json.dumps({"Resources": stack.resources, "Outputs": stack.outputs})
                # Warnings are about style, such as the literal ARNs that were parameters.
                self.assertEqual([str(match) for match in lint(text) if match.rule.severity == "error"], [])

    def test_invalid_values_and_combinations_are_rejected(self) -> None:
        pairs = (ADOPTION, DOMAIN, OPTIONS["vpc"])
        incomplete_pairs = [{name: value} for pair in pairs for name, value in pair.items()]
        invalid_values = {
            "MaxWorkers": "1",
            "MaxRouteWorkers": "1",
            "HostedZoneId": "Z0123456789",
            "KmsKeyArn": format_arn("kms", "alias/headsync"),
            "ExtraCaLayerArn": format_arn("lambda", "layer:ca"),
            "AlarmTopicArn": format_arn("sns", "paging.fifo"),
            "CodeBuildProjects": "*",
            "CodePipelines": format_arn("codepipeline", "docs") + ",",
            "StateMachines": format_arn("states", "stateMachine:docs") + ",*",
            "LambdaFunctions": format_arn("states", "stateMachine:docs"),
        }
        for parameters in incomplete_pairs + [{name: value} for name, value in invalid_values.items()]:
            with self.subTest(parameters), self.assertRaisesRegex(ParameterError, next(iter(parameters))):
                resolve_stack(TEMPLATE, parameters)

    def test_console_groups_list_each_parameter_once(self) -> None:
        template = translate_template(TEMPLATE)
        groups = template["Metadata"]["AWS::CloudFormation::Interface"]["ParameterGroups"]
        self.assertCountEqual([name for group in groups for name in group["Parameters"]], template["Parameters"])

    def test_manual_describes_each_parameter(self) -> None:
        manual = (ROOT / "docs/aws.md").read_text()
        self.assertEqual([name for name in translate_template(TEMPLATE)["Parameters"] if f"`{name}`" not in manual], [])


class DefaultTests(unittest.TestCase):
    def test_workers_leave_concurrency_for_the_other_functions_in_a_new_account(self) -> None:
        stack = resolve_stack(TEMPLATE, {})
        mappings = map(stack.get_properties, stack.list_ids("AWS::Lambda::EventSourceMapping"))
        worker_count = sum(int(mapping["ScalingConfig"]["MaximumConcurrency"]) for mapping in mappings)
        # One reconciler, one admin function and two receivers.
        self.assertLessEqual(worker_count + 4, NEW_ACCOUNT_CONCURRENCY)

    def test_no_resource_has_a_name_that_two_stacks_would_share(self) -> None:
        # A domain's name is the user's choice.
        options = {name: value for name, value in ALL_OPTIONS.items() if name not in OPTIONS["domain"]}
        for parameters in ({}, options):
            first, second = (resolve_stack(TEMPLATE, parameters, stack_name) for stack_name in ("first", "second"))
            for logical_id, resource in first.resources.items():
                identifier = select_properties(resource, get_schema(resource)["primaryIdentifier"])
                if identifier and all(isinstance(value, str) for value in identifier.values()):
                    self.assertFalse(identifier.items() <= second.get_properties(logical_id).items(), identifier)

    def test_defaults_add_no_resource_with_a_fixed_price(self) -> None:
        stack, released = resolve_stack(TEMPLATE, {}), resolve_stack(RELEASED_TEMPLATE, {})
        added_ids = stack.resources.keys() - released.resources.keys()
        self.assertEqual(added_ids, {"RouteQueue", "RouteMapping", "StalledSitesAlarm", "UnreachableSitesAlarm"})
        self.assertNotIn("kms", json.dumps(stack.resources).lower().replace("headsync_kms_key_arn", ""))


class UpdateTests(unittest.TestCase):
    def test_update_from_the_release_replaces_only_the_schedule(self) -> None:
        released, stack = resolve_stack(RELEASED_TEMPLATE, {}), resolve_stack(TEMPLATE, {})
        self.assertEqual(list_replaced_ids(released, stack), {"ReconcilerFunctionTick"})
        for name, output in released.outputs.items():
            self.assertEqual(stack.outputs[name]["Value"], output["Value"], name)
        released_parameters = translate_template(RELEASED_TEMPLATE)["Parameters"]
        resolve_stack(TEMPLATE, {name: str(parameter["Default"]) for name, parameter in released_parameters.items()})

    def test_enabling_an_option_replaces_nothing(self) -> None:
        public_permissions = {"AdminFunctionUrlPublicPermissions", "AdminFunctionURLInvokeAllowPublicAccess"}
        defaults = resolve_stack(TEMPLATE, {})
        for name, parameters in OPTIONS.items():
            with self.subTest(name):
                expected = public_permissions if name == "iam" else set()
                self.assertEqual(list_replaced_ids(defaults, resolve_stack(TEMPLATE, parameters)), expected)

    def test_table_and_key_are_retained_except_after_a_failed_create(self) -> None:
        stack = resolve_stack(TEMPLATE, {})
        for logical_id in ("Table", "Key"):
            self.assertEqual(stack.resources[logical_id]["DeletionPolicy"], "RetainExceptOnCreate")
            self.assertEqual(stack.resources[logical_id]["UpdateReplacePolicy"], "Retain")

    def test_adoption_removes_only_the_retained_resources_and_grants_the_same_access(self) -> None:
        before, after = resolve_stack(TEMPLATE, ALL_OPTIONS), resolve_stack(TEMPLATE, ALL_OPTIONS | ADOPTION)
        self.assertEqual(list_replaced_ids(before, after), {"Table", "Key"})
        table_arn = format_arn("dynamodb", "table/restored")
        expected = json.dumps([before.outputs, {name: before.resources[name] for name in after.resources}])
        for reference, value in [
            ({"Ref": "Table"}, "restored"),
            ({"Fn::GetAtt": ["Table", "Arn"]}, table_arn),
            ({"Fn::Sub": "${Table.Arn}/index/*"}, f"{table_arn}/index/*"),
            ({"Ref": "Key"}, ADOPTION["ExistingKeyArn"]),
        ]:
            expected = expected.replace(json.dumps(reference), json.dumps(value))
        self.assertEqual([after.outputs, after.resources], json.loads(expected))


class OptionTests(unittest.TestCase):
    def setUp(self) -> None:
        self.stack = resolve_stack(TEMPLATE, ALL_OPTIONS)

    def test_every_role_has_the_boundary(self) -> None:
        roles = map(self.stack.get_properties, self.stack.list_ids("AWS::IAM::Role"))
        # One for each function, and the schedule's.
        self.assertEqual([role.get("PermissionsBoundary") for role in roles], [BOUNDARY] * (len(FUNCTIONS) + 1))

    def test_kms_key_encrypts_all_stored_data(self) -> None:
        for resource_type, name in {
            "AWS::SQS::Queue": "KmsMasterKeyId",
            "AWS::SNS::Topic": "KmsMasterKeyId",
            "AWS::Logs::LogGroup": "KmsKeyId",
            "AWS::SecretsManager::Secret": "KmsKeyId",
        }.items():
            for logical_id in self.stack.list_ids(resource_type):
                properties = self.stack.get_properties(logical_id)
                self.assertEqual(properties.get(name), KMS_KEY, logical_id)
                self.assertNotIn("SqsManagedSseEnabled", properties)
        self.assertEqual(self.stack.get_properties("Table")["SSESpecification"]["KMSMasterKeyId"], KMS_KEY)
        self.assertEqual(self.stack.get_variables("Admin")["HEADSYNC_KMS_KEY_ARN"], KMS_KEY)

    def test_roles_use_the_kms_key_only_through_services(self) -> None:
        for function in FUNCTIONS:
            actual = {
                (action, service.removesuffix(f".{REGION}.amazonaws.com"))
                for statement in self.stack.list_statements(function)
                for action in to_list(statement["Action"])
                if action.startswith("kms:")
                for service in to_list(statement["Condition"]["StringEquals"]["kms:ViaService"])
            }
            expected = {("kms:Decrypt", service) for service in ("dynamodb", "secretsmanager", "ssm", "sqs", "logs")}
            expected |= {("kms:GenerateDataKey", "sqs"), ("kms:GenerateDataKey", "logs")}
            if function == "Admin":
                expected |= {("kms:Encrypt", "ssm"), ("kms:GenerateDataKey", "ssm")}
            self.assertEqual(actual, expected, function)

    def test_functions_with_outbound_requests_have_the_vpc_and_the_extra_ca(self) -> None:
        vpc_config = {"SubnetIds": ["subnet-0123abcd", "subnet-4567abcd"], "SecurityGroupIds": ["sg-0123abcd"]}
        for function in FUNCTIONS[1:]:
            properties = self.stack.get_properties(f"{function}Function")
            self.assertEqual(properties["VpcConfig"], vpc_config)
            self.assertEqual(properties["Layers"], [ALL_OPTIONS["ExtraCaLayerArn"]])
            self.assertEqual(self.stack.get_variables(function)["HEADSYNC_EXTRA_CA_FILE"], "/opt/ca.pem")
            statements = self.stack.list_statements(function)
            self.assertIn(("Deny", "ec2:*"), [(statement["Effect"], statement["Action"]) for statement in statements])
        self.assertFalse({"VpcConfig", "Layers"} & self.stack.get_properties("ReceiverFunction").keys())

    def test_sam_local_finds_no_layer_to_download(self) -> None:
        # The SAM CLI reads `Layers: !If …` as a list with one layer named "Fn::If".
        functions = SamFunctionProvider(SamLocalStackProvider.get_stacks(str(TEMPLATE))[0]).get_all()
        self.assertEqual([function.layers for function in functions], [[]] * len(FUNCTIONS))

    def test_each_public_url_has_both_permissions_and_an_iam_url_has_none(self) -> None:
        for stack, public_functions in [
            (resolve_stack(TEMPLATE, {}), ["ReceiverFunction", "AdminFunction"]),
            (self.stack, ["ReceiverFunction", "ArchiveFunction"]),
        ]:
            urls = map(stack.get_properties, stack.list_ids("AWS::Lambda::Url"))
            public_urls = [url["TargetFunctionArn"]["Ref"] for url in urls if url["AuthType"] == "NONE"]
            self.assertCountEqual(public_urls, public_functions)
            permissions = map(stack.get_properties, stack.list_ids("AWS::Lambda::Permission"))
            expected = [
                {"FunctionName": {"Ref": function}, "Principal": "*"} | grant
                for function in public_functions
                for grant in (
                    {"Action": "lambda:InvokeFunctionUrl", "FunctionUrlAuthType": "NONE"},
                    {"Action": "lambda:InvokeFunction", "InvokedViaFunctionUrl": True},
                )
            ]
            self.assertCountEqual([entry for entry in permissions if entry["Principal"] == "*"], expected)
            archive_url = {"Fn::GetAtt": [f"{public_functions[1]}Url", "FunctionUrl"]}
            self.assertEqual(stack.get_variables("Worker")["HEADSYNC_ARCHIVE_URL"], archive_url)

    def test_each_role_reads_only_the_secrets_of_its_audience(self) -> None:
        receiver, worker = (
            format_arn("secretsmanager", f"secret:headsync/headsync/{name}/*") for name in ("receiver", "worker")
        )
        key = {"Ref": "Key"}
        for function, expected in {
            "Receiver": [key, receiver],
            "Worker": [key, worker],
            "Reconciler": [worker],
            "Archive": [key, worker],
            "Admin": [key, receiver, worker, {"Ref": "AdminToken"}],
        }.items():
            self.assertCountEqual(
                list_grants(self.stack, function, "secretsmanager:GetSecretValue"), expected, function
            )
        parameters = format_arn("ssm", "parameter/headsync/headsync/*")
        self.assertEqual(list_grants(self.stack, "Admin", "ssm:GetParameters"), [parameters])

    def test_only_the_worker_gets_target_permissions_and_only_when_they_are_set(self) -> None:
        defaults = resolve_stack(TEMPLATE, {})
        for action, service, resources in [
            ("codebuild:StartBuild", "codebuild", ["project/docs"]),
            ("codepipeline:StartPipelineExecution", "codepipeline", ["docs"]),
            ("amplify:StartJob", "amplify", ["apps/d1/branches/main/jobs/*", "apps/d1/branches/next/jobs/*"]),
            ("states:StartExecution", "states", ["stateMachine:docs", "stateMachine:blog-*"]),
            ("states:DescribeExecution", "states", ["execution:docs:*", "execution:blog-*:*"]),
            ("lambda:InvokeFunction", "lambda", ["function:invoked", "function:signed"]),
            ("lambda:InvokeFunctionUrl", "lambda", ["function:signed"]),
            ("execute-api:Invoke", "execute-api", ["a1/prod/POST/deploy"]),
        ]:
            self.assertEqual(list_grants(defaults, "Worker", action), [])
            for function in FUNCTIONS:
                expected = [format_arn(service, resource) for resource in resources if function == "Worker"]
                self.assertEqual(list_grants(self.stack, function, action), expected, function)

    def test_event_buses_are_limited_to_the_listed_names_in_this_account_and_region(self) -> None:
        denial = {"Effect": "Deny", "Action": "events:PutEvents", "NotResource": format_arn("events", "event-bus/*")}
        for function in ("Worker", "Admin"):
            expected = [f"arn:*:events:*:*:event-bus/{name}" for name in ("default", "deploys-*")]
            self.assertEqual(list_grants(self.stack, function, "events:PutEvents"), expected)
            self.assertIn(denial, self.stack.list_statements(function))

    def test_webhooks_and_callbacks_use_the_domain(self) -> None:
        self.assertEqual(self.stack.outputs["WebhookUrl"]["Value"], "https://hooks.example.com/github")
        self.assertEqual(self.stack.outputs["ReceiverUrl"]["Value"], "https://hooks.example.com/")
        self.assertEqual(self.stack.get_variables("Worker")["HEADSYNC_INBOUND_URL"], "https://hooks.example.com/")

    def test_every_alarm_notifies_both_topics(self) -> None:
        expected = [{"Ref": "Alarms"}, ALL_OPTIONS["AlarmTopicArn"]]
        for alarm in map(self.stack.get_properties, self.stack.list_ids("AWS::CloudWatch::Alarm")):
            self.assertEqual([alarm["AlarmActions"], alarm["OKActions"]], [expected, expected])


if __name__ == "__main__":
    # The SAM CLI calls deprecated functions of its own.
    unittest.main(warnings="ignore")
