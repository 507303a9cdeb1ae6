// Evaluates the records of request_recorder.py with iam-simulate, which shares no code with the emulator.
import { createRequire } from "node:module";
import { listAuthorizations } from "./iam_actions.mjs";

const require = createRequire(`${process.env.HEADSYNC_TOOLS}/npm/`);
const { runSimulation } = require("@cloud-copilot/iam-simulate");

/** A test that provokes a denial has this text in the resource's name. */
const EXPECTED_DENIAL_MARKER = "not-granted";

function parseRole({ name, account, policies }) {
  const identityPolicies = Object.entries(policies).map(([policyName, document]) => ({
    name: policyName,
    policy: typeof document === "string" ? JSON.parse(document) : document,
  }));
  return { name, account, identityPolicies };
}

/** Returns why the result for `authorization` is wrong, or `undefined` if it is as expected. */
async function findProblem({ name, account, identityPolicies }, { action, resource, context }) {
  const request = {
    principal: `arn:aws:iam::${account}:role/${name}`,
    action,
    resource: { resource, accountId: account },
    contextVariables: context,
  };
  const simulation = { request, identityPolicies, serviceControlPolicies: [], resourceControlPolicies: [] };
  const response = await runSimulation(simulation, {});
  if (response.resultType === "error") return `cannot be evaluated: ${JSON.stringify(response.errors)}`;
  // `ForAllValues` is true for an absent key, so a dropped key could hide a denial.
  const results = response.resultType === "single" ? [response.result] : response.results;
  const ignoredKeys = results.flatMap((result) => result.ignoredContextKeys ?? []);
  if (ignoredKeys.length > 0) return `the action has no condition key ${ignoredKeys}`;
  const isDenialExpected = resource.includes(EXPECTED_DENIAL_MARKER);
  return (response.overallResult === "Allowed") === isDenialExpected ? response.overallResult : undefined;
}

/** `records` is an iterable of the recorder's parsed lines. */
export async function evaluateRecords(records) {
  const roles = new Map();
  const evaluatedAuthorizations = new Set();
  const report = { requestCount: 0, actions: new Set(), problems: new Set() };
  for await (const { role: recordedRole, request } of records) {
    if (recordedRole) {
      roles.set(recordedRole.id, parseRole(recordedRole));
      continue;
    }
    report.requestCount += 1;
    const role = roles.get(request.role_id);
    try {
      for (const authorization of listAuthorizations(request, role.account)) {
        const { action, resource, context } = authorization;
        const description = `${action} on ${resource} with ${JSON.stringify(context)}`;
        if (evaluatedAuthorizations.has(request.role_id + description)) continue;
        evaluatedAuthorizations.add(request.role_id + description);
        report.actions.add(action);
        const problem = await findProblem(role, authorization);
        if (problem) report.problems.add(`${role.name}: ${description}: ${problem}`);
      }
    } catch (error) {
      report.problems.add(`${role.name}: ${error.message}`);
    }
  }
  return { ...report, authorizationCount: evaluatedAuthorizations.size };
}
