// Shows that the IAM check detects each kind of missing permission.
import assert from "node:assert";
import { test } from "node:test";
import { evaluateRecords } from "./iam_evaluation.mjs";

const ACCOUNT = "111111111111";

/** Returns the problems of one request by a role that has `statements`, as one text. */
async function evaluateRequest(statements, operationName, input) {
  const policies = { inline: { Version: "2012-10-17", Statement: statements } };
  const [service, operation] = operationName.split(":");
  const request = { role_id: "1", service, operation, region: "us-east-1", path: "/", body: JSON.stringify(input) };
  const role = { id: "1", name: "worker", account: ACCOUNT, policies };
  const { problems } = await evaluateRecords([{ role }, { request }]);
  return [...problems].join("\n");
}

const allowKeys = (action, leadingKeys) => ({
  Effect: "Allow",
  Action: `dynamodb:${action}`,
  Resource: `arn:aws:dynamodb:us-east-1:${ACCOUNT}:table/state`,
  Condition: { "ForAllValues:StringLike": { "dynamodb:LeadingKeys": leadingKeys } },
});

test("transaction needs the action and the key prefix of each item", async () => {
  const TransactItems = [
    { Put: { TableName: "state", Item: { pk: { S: "delivery#1" } } } },
    { Update: { TableName: "state", Key: { pk: { S: "watch#7" } } } },
  ];
  const evaluate = (...statements) => evaluateRequest(statements, "dynamodb:TransactWriteItems", { TransactItems });
  const put = allowKeys("PutItem", ["delivery#*"]);
  assert.equal(await evaluate(put, allowKeys("UpdateItem", ["watch#*"])), "");
  assert.match(await evaluate(put), /^worker: dynamodb:UpdateItem .*watch#7.*ImplicitlyDenied$/);
  assert.match(await evaluate(put, allowKeys("UpdateItem", ["pull#*"])), /UpdateItem .*ImplicitlyDenied$/);
});

test("query needs its partition key and its index", async () => {
  const query = {
    TableName: "state",
    KeyConditionExpression: "pk = :pk AND sk BETWEEN :first AND :last",
    ExpressionAttributeValues: { ":pk": { S: "config" } },
  };
  const statements = [allowKeys("Query", ["config"])];
  assert.equal(await evaluateRequest(statements, "dynamodb:Query", query), "");
  assert.match(await evaluateRequest([allowKeys("Query", ["sources"])], "dynamodb:Query", query), /Denied/);
  assert.match(await evaluateRequest(statements, "dynamodb:Query", { ...query, IndexName: "by-due" }), /Denied/);
});

test("each event needs its detail type", async () => {
  const Condition = { "ForAllValues:StringEquals": { "events:detail-type": ["test"] } };
  const statements = [{ Effect: "Allow", Action: "events:PutEvents", Resource: "*", Condition }];
  const evaluate = (...detailTypes) =>
    evaluateRequest(statements, "events:PutEvents", {
      Entries: detailTypes.map((DetailType) => ({ DetailType, Source: "headsync" })),
    });
  assert.equal(await evaluate("test"), "");
  assert.match(await evaluate("test", "deploy"), /"deploy".*ImplicitlyDenied$/);
});

test("resource that is marked as not granted must be denied", async () => {
  const evaluate = (Action) =>
    evaluateRequest([{ Effect: "Allow", Action, Resource: "*" }], "ssm:GetParameter", { Name: "/not-granted" });
  assert.equal(await evaluate("ssm:GetParameters"), "");
  assert.match(await evaluate("ssm:GetParameter"), /Allowed$/);
});

test("unmapped operation and invalid policy are problems", async () => {
  const allowAll = { Effect: "Allow", Action: "*", Resource: "*" };
  assert.match(await evaluateRequest([allowAll], "dynamodb:ExecuteStatement", {}), /no mapping/);
  const invalid = { ...allowAll, Effect: "Permit" };
  assert.match(await evaluateRequest([invalid], "ssm:GetParameter", { Name: "/a" }), /cannot be evaluated/);
});
