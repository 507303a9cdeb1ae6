// Checks that the deployed IAM policies allow each request in the file that HEADSYNC_AWS_REQUESTS names.
import assert from "node:assert";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { evaluateRecords } from "./iam_evaluation.mjs";

const MAX_PRINTED_PROBLEMS = 50;

async function* readRecords(path) {
  for await (const line of createInterface(createReadStream(path))) yield JSON.parse(line);
}

const { requestCount, authorizationCount, actions, problems } = await evaluateRecords(
  readRecords(process.env.HEADSYNC_AWS_REQUESTS),
);
for (const problem of problems.values().take(MAX_PRINTED_PROBLEMS)) console.error(problem);
console.log(
  `IAM policies: ${requestCount} requests, ${authorizationCount} distinct authorizations, ` +
    `${actions.size} actions, ${problems.size} problems`,
);
assert(requestCount > 0 || process.argv[2] === "--allow-empty", "no request was recorded");
process.exitCode = Number(problems.size > 0);
