// Maps a recorded AWS request to the IAM authorizations that it needs. An authorization is `{ action, resource, context }`.
import assert from "node:assert";

/** The partition key of the table in template.yaml. */
const PARTITION_KEY = "pk";

/** Secrets Manager appends six random characters to a secret's name in its ARN. */
const SECRET_ARN_SUFFIX = "-AbCdEf";

const TRANSACTION_ACTIONS = {
  Put: "PutItem",
  Update: "UpdateItem",
  Delete: "DeleteItem",
  ConditionCheck: "ConditionCheckItem",
};

const getScalar = (attribute) => attribute.S ?? attribute.N;

function authorizeItem(action, { TableName, Key, Item }, toArn, context = {}) {
  const leadingKeys = [getScalar((Key ?? Item)[PARTITION_KEY])];
  return {
    action: `dynamodb:${action}`,
    resource: toArn(TableName, "table/"),
    context: { ...context, "dynamodb:LeadingKeys": leadingKeys },
  };
}

function authorizeTransactionItem(item, toArn) {
  const [[kind, input]] = Object.entries(item);
  assert(kind in TRANSACTION_ACTIONS, `a transaction has an item of the unknown kind ${kind}`);
  const context = { "dynamodb:EnclosingOperation": "TransactWriteItems" };
  return authorizeItem(TRANSACTION_ACTIONS[kind], input, toArn, context);
}

const getReadResource = ({ TableName, IndexName }, toArn) =>
  toArn(TableName, "table/") + (IndexName ? `/index/${IndexName}` : "");

function authorizeQuery(input, toArn) {
  const placeholder = input.KeyConditionExpression.match(/^#?\w+ = (:\w+)/)?.[1];
  assert(placeholder, `the key condition does not start with the partition key: ${input.KeyConditionExpression}`);
  const context = { "dynamodb:LeadingKeys": [getScalar(input.ExpressionAttributeValues[placeholder])] };
  return { resource: getReadResource(input, toArn), context };
}

function authorizeEvent({ EventBusName = "default", DetailType, Source }, toArn) {
  const context = { "events:detail-type": DetailType, "events:source": Source };
  return { resource: toArn(EventBusName, "event-bus/"), context };
}

const toParameter = (name, toArn) => ({ resource: toArn(name.replace(/^\//, ""), "parameter/") });
const toQueue = ({ QueueUrl }, toArn) => ({ resource: toArn(QueueUrl.split("/").at(-1)) });
const toProject = (buildId, toArn) => ({
  resource: toArn(buildId.replace(/^arn:.*:build\//, "").split(":")[0], "project/"),
});

/**
 * By `SERVICE:OPERATION`, for the JSON protocols. Each function takes the request's body and `toArn`, and returns one
 * or several authorizations, whose `action` defaults to the key.
 */
const JSON_OPERATIONS = {
  "dynamodb:GetItem": (input, toArn) => authorizeItem("GetItem", input, toArn),
  "dynamodb:PutItem": (input, toArn) => authorizeItem("PutItem", input, toArn),
  "dynamodb:UpdateItem": (input, toArn) => authorizeItem("UpdateItem", input, toArn),
  "dynamodb:DeleteItem": (input, toArn) => authorizeItem("DeleteItem", input, toArn),
  "dynamodb:Query": authorizeQuery,
  "dynamodb:Scan": (input, toArn) => ({ resource: getReadResource(input, toArn) }),
  "dynamodb:TransactWriteItems": (input, toArn) =>
    input.TransactItems.map((item) => authorizeTransactionItem(item, toArn)),
  "sqs:SendMessage": toQueue,
  "sqs:DeleteMessage": toQueue,
  "sqs:ChangeMessageVisibility": toQueue,
  "ssm:GetParameter": ({ Name }, toArn) => toParameter(Name, toArn),
  "ssm:GetParameters": ({ Names }, toArn) => Names.map((name) => toParameter(name, toArn)),
  "ssm:PutParameter": ({ Name }, toArn) => toParameter(Name, toArn),
  "ssm:DeleteParameter": ({ Name }, toArn) => toParameter(Name, toArn),
  "secretsmanager:GetSecretValue": ({ SecretId }, toArn) => ({
    resource: SecretId.startsWith("arn:") ? SecretId : toArn(SecretId + SECRET_ARN_SUFFIX, "secret:"),
  }),
  "events:DescribeEventBus": ({ Name = "default" }, toArn) => ({ resource: toArn(Name, "event-bus/") }),
  "events:PutEvents": ({ Entries }, toArn) => Entries.map((entry) => authorizeEvent(entry, toArn)),
  "codebuild:StartBuild": ({ projectName }, toArn) => ({ resource: toArn(projectName, "project/") }),
  "codebuild:BatchGetBuilds": ({ ids }, toArn) => ids.map((id) => toProject(id, toArn)),
  "codebuild:StopBuild": ({ id }, toArn) => toProject(id, toArn),
  "codepipeline:StartPipelineExecution": ({ name }, toArn) => ({ resource: toArn(name) }),
  "codepipeline:GetPipelineExecution": ({ pipelineName }, toArn) => ({ resource: toArn(pipelineName) }),
  "codepipeline:StopPipelineExecution": ({ pipelineName }, toArn) => ({ resource: toArn(pipelineName) }),
  "states:DescribeStateMachine": ({ stateMachineArn }) => ({ resource: stateMachineArn }),
  "states:StartExecution": ({ stateMachineArn }) => ({ resource: stateMachineArn }),
  "states:StartSyncExecution": ({ stateMachineArn }) => ({ resource: stateMachineArn }),
  "states:DescribeExecution": ({ executionArn }) => ({ resource: executionArn }),
  "states:StopExecution": ({ executionArn }) => ({ resource: executionArn }),
};

/** For the REST protocols. `route` matches `METHOD PATH`, and its group is the resource's name. */
const REST_OPERATIONS = [
  {
    action: "lambda:InvokeFunction",
    route: /^POST \/2015-03-31\/functions\/([^/]+)\/invocations$/,
    prefix: "function:",
  },
  { action: "amplify:StartJob", route: /^POST \/(apps\/[^/]+\/branches\/[^/]+\/jobs)$/, suffix: "/*" },
  { action: "amplify:GetJob", route: /^GET \/(apps\/[^/]+\/branches\/[^/]+\/jobs\/[^/]+)$/ },
  { action: "amplify:StopJob", route: /^DELETE \/(apps\/[^/]+\/branches\/[^/]+\/jobs\/[^/]+)\/stop$/ },
];

/** The emulator's URL of an API, whose groups are the API's id with its stage, and the route's path. */
const EXECUTE_API_PATH = /^\/_aws\/execute-api\/([^/]+\/[^/]+)\/?(.*)$/;

const authorizeFunctionUrl = (resource) => [
  { action: "lambda:InvokeFunctionUrl", resource, context: { "lambda:FunctionUrlAuthType": "AWS_IAM" } },
  { action: "lambda:InvokeFunction", resource, context: { "lambda:InvokedViaFunctionUrl": "true" } },
];

/** Throws for an operation that has no mapping. */
export function listAuthorizations({ service, region, operation, method, path, body, function_arn }, account) {
  const toArn = (name, prefix = "") =>
    name.startsWith("arn:") ? name : `arn:aws:${service}:${region}:${account}:${prefix}${name}`;
  const name = `${service}:${operation}`;
  if (name in JSON_OPERATIONS) {
    const authorizations = [JSON_OPERATIONS[name](JSON.parse(body), toArn)].flat();
    return authorizations.map(({ action = name, resource, context = {} }) => ({ action, resource, context }));
  }
  if (service === "lambda" && function_arn) return authorizeFunctionUrl(function_arn);
  const [, apiStage, routePath] = path.match(EXECUTE_API_PATH) ?? [];
  if (service === "execute-api" && apiStage) {
    return [{ action: "execute-api:Invoke", resource: toArn(`${apiStage}/${method}/${routePath}`), context: {} }];
  }
  for (const { action, route, prefix, suffix = "" } of REST_OPERATIONS) {
    const resourceName = action.startsWith(`${service}:`) && `${method} ${path}`.match(route)?.[1];
    if (!resourceName) continue;
    return [{ action, resource: toArn(decodeURIComponent(resourceName), prefix) + suffix, context: {} }];
  }
  throw new Error(`iam_actions.mjs has no mapping for ${service} ${operation || `${method} ${path}`}`);
}
