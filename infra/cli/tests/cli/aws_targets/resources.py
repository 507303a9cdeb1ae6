"""`create` creates a resource of each kind, and prints each site's target. `grant` gives the stack access to them."""

import io
import json
import os
import sys
import zipfile
from typing import Any, Literal
from urllib.parse import urlsplit

import boto3

STACK = "headsync"
SCOPE = "us-east-1:000000000000"
ROLE = "arn:aws:iam::000000000000:role/native"
HANDLERS = """
def deploy(event, context):
    assert "body" in event or len(event["sha"]) == 40
    return {"statusCode": 200}

def fail(event, context):
    raise OSError("NoDiskSpace")
"""


def create_function(handler: str) -> str:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("index.py", HANDLERS)
    name = f"native-{handler}"
    boto3.client("lambda").create_function(
        FunctionName=name,
        Runtime="python3.13",
        Role=ROLE,
        Handler=f"index.{handler}",
        Code={"ZipFile": archive.getvalue()},
    )
    return f"kind = 'lambda', function = '{name}'"


def create_state_machine(workflow_type: Literal["STANDARD", "EXPRESS"], state_type: str) -> str:
    state = {"Type": state_type} | ({"Error": "NoDiskSpace"} if state_type == "Fail" else {})
    arn = boto3.client("stepfunctions").create_state_machine(
        name=f"native-{workflow_type}-{state_type}",
        type=workflow_type,
        roleArn=ROLE,
        definition=json.dumps({"StartAt": "End", "States": {"End": state}}),
    )["stateMachineArn"]
    return f"kind = 'stepfunctions', state_machine = '{arn}', express = {json.dumps(workflow_type == 'EXPRESS')}"


def create_project() -> str:
    boto3.client("codebuild").create_project(
        name="native-docs",
        source={"type": "GITHUB", "location": "https://github.example/acme/native.git"},
        artifacts={"type": "NO_ARTIFACTS"},
        environment={"type": "LINUX_CONTAINER", "image": "none", "computeType": "BUILD_GENERAL1_SMALL"},
        serviceRole=ROLE,
    )
    return "kind = 'codebuild', project = 'native-docs'"


def create_function_url() -> str:
    url = boto3.client("lambda").create_function_url_config(FunctionName="native-deploy", AuthType="AWS_IAM")
    url_id = urlsplit(url["FunctionUrl"]).netloc.partition(".")[0]
    return f"kind = 'http', sigv4 = 'lambda', url = '{os.environ['AWS_ENDPOINT_URL']}/_aws/lambda-url/{url_id}/'"


def create_api() -> str:
    client = boto3.client("apigateway")
    api_id = client.create_rest_api(name="native")["id"]
    root_id = client.get_resources(restApiId=api_id)["items"][0]["id"]
    resource_id = client.create_resource(restApiId=api_id, parentId=root_id, pathPart="deploy")["id"]
    method: dict[str, Any] = {"restApiId": api_id, "resourceId": resource_id, "httpMethod": "POST"}
    client.put_method(**method, authorizationType="AWS_IAM")
    function_arn = f"arn:aws:lambda:{SCOPE}:function:native-deploy"
    uri = f"arn:aws:apigateway:us-east-1:lambda:path/2015-03-31/functions/{function_arn}/invocations"
    client.put_integration(**method, type="AWS_PROXY", integrationHttpMethod="POST", uri=uri)
    client.create_deployment(restApiId=api_id, stageName="live")
    boto3.client("lambda").add_permission(
        FunctionName="native-deploy",
        StatementId="api",
        Action="lambda:InvokeFunction",
        Principal="apigateway.amazonaws.com",
    )
    url = f"{os.environ['AWS_ENDPOINT_URL']}/_aws/execute-api/{api_id}/live/deploy"
    return f"kind = 'http', sigv4 = 'execute-api', url = '{url}'"


def create_targets() -> dict[str, str]:
    trust_policy = {"Statement": [{"Effect": "Allow", "Principal": {"Service": "*"}, "Action": "sts:AssumeRole"}]}
    boto3.client("iam").create_role(RoleName="native", AssumeRolePolicyDocument=json.dumps(trust_policy))
    project, function = create_project(), create_function("deploy")
    return {
        "live-codebuild": project,
        "live-codebuild-without-checkout": f"{project}, checkout = false",
        "live-lambda": function,
        "triggered-lambda": f"{function}, asynchronous = true",
        "dead-lambda": create_function("fail"),
        "live-standard": create_state_machine("STANDARD", "Succeed"),
        "dead-standard": create_state_machine("STANDARD", "Fail"),
        "live-workflow-express": create_state_machine("EXPRESS", "Succeed"),
        "dead-workflow-express": create_state_machine("EXPRESS", "Fail"),
        "live-url": create_function_url(),
        "live-rest-api": create_api(),
    }


def grant_access() -> None:
    api_id = boto3.client("apigateway").get_rest_apis()["items"][0]["id"]
    grants = {
        "CodeBuildProjects": f"arn:aws:codebuild:{SCOPE}:project/native-docs",
        "StateMachines": ",".join(
            f"arn:aws:states:{SCOPE}:stateMachine:native-{name}-*" for name in ("STANDARD", "EXPRESS")
        ),
        "LambdaFunctions": f"arn:aws:lambda:{SCOPE}:function:native-*",
        "FunctionUrls": f"arn:aws:lambda:{SCOPE}:function:native-deploy",
        "HttpApis": f"arn:aws:execute-api:{SCOPE}:{api_id}/live/POST/deploy",
    }
    client = boto3.client("cloudformation")
    parameters = client.describe_stacks(StackName=STACK)["Stacks"][0]["Parameters"]
    values = {parameter["ParameterKey"]: parameter["ParameterValue"] for parameter in parameters} | grants
    client.update_stack(
        StackName=STACK,
        UsePreviousTemplate=True,
        Capabilities=["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"],
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in values.items()],
    )
    client.get_waiter("stack_update_complete").wait(StackName=STACK, WaiterConfig={"Delay": 1, "MaxAttempts": 90})


if sys.argv[1] == "create":
    print(json.dumps(create_targets()))
else:
    grant_access()
