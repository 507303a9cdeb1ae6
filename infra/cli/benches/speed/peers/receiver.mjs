// The receiver's equivalent in Node: verify the signature, write one transaction, send one message.
// It has no configuration or secret to load, and a lighter runtime loop than Lambda's own.
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import * as dynamo from "@aws-sdk/client-dynamodb";
import * as sqs from "@aws-sdk/client-sqs";
import { verify } from "@octokit/webhooks-methods";

const { env } = process;
const table = new dynamo.DynamoDBClient();
const queue = new sqs.SQSClient({ useQueueUrlAsEndpoint: false });

async function handleEvent(event) {
  const isSigned = await verify(env.WEBHOOK_SECRET, event.body, event.headers["x-hub-signature-256"]);
  if (!isSigned) return 401;
  const repoId = String(JSON.parse(event.body).repository.id);
  const guid = event.headers["x-github-delivery"];
  const buildKey = (pk) => ({ pk: { S: pk }, sk: { S: "peer" } });
  const TableName = env.HEADSYNC_TABLE;
  const Put = { TableName, Item: buildKey(guid), ConditionExpression: "attribute_not_exists(pk)" };
  const Update = { TableName, Key: buildKey(repoId), UpdateExpression: "ADD n :n", ExpressionAttributeValues: { ":n": { N: "1" } } };
  await table.send(new dynamo.TransactWriteItemsCommand({ TransactItems: [{ Put }, { Update }] }));
  const message = { MessageBody: repoId, MessageGroupId: repoId, MessageDeduplicationId: guid };
  await queue.send(new sqs.SendMessageCommand({ QueueUrl: env.HEADSYNC_OBSERVE_QUEUE, ...message }));
  return 202;
}

async function pollInvocations(api) {
  while (true) {
    const [next] = await once(http.get(`${api}/next`), "response");
    const statusCode = await handleEvent(JSON.parse(await text(next)));
    const reply = http.request(`${api}/${next.headers["lambda-runtime-aws-request-id"]}/response`, { method: "POST" });
    const [response] = await once(reply.end(JSON.stringify({ statusCode })), "response");
    await text(response);
  }
}

pollInvocations(`http://${env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`);
