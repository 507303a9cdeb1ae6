// Checks recorded exchanges with the fake GitHub against GitHub's OpenAPI descriptions and GraphQL schema,
// for github.com and for each Enterprise Server version in @octokit/openapi.
// Requests must match in full. A response may omit fields, but may not have an undeclared or mistyped field.
import assert from "node:assert";
import { createReadStream, globSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.env.HEADSYNC_TOOLS}/npm/`);
const { Ajv } = require("ajv");
const graphql = require("graphql");
const DESCRIPTION_DIRECTORY = `${process.env.HEADSYNC_TOOLS}/npm/node_modules/@octokit/openapi/generated`;

// The client adapts these to the server, so an exchange is checked only against the server that the fake emulated.
// Every other exchange must match all servers.
const SERVER_SPECIFIC_PATH = /^\/(graphql|meta)$|\/actions\/workflows\/[^/]+\/dispatches$/;

// Any operation can respond with these statuses.
const GENERIC_STATUSES = [301, 304, 307, 401, 403, 404];

// Path parameters that may contain slashes.
const MULTI_SEGMENT_PARAMETER = /\{(ref|basehead|path)\}/;

function loadOperations(fileName) {
  return Object.entries(require(`${DESCRIPTION_DIRECTORY}/${fileName}`).paths)
    .flatMap(([path, methods]) => {
      const pattern = new RegExp(`^${path.replace(MULTI_SEGMENT_PARAMETER, ".+").replace(/\{.+?\}/g, "[^/]+")}$`);
      return Object.entries(methods).map(([method, operation]) => ({ ...operation, path, method, pattern }));
    })
    .sort((a, b) => b.path.replace(/\{.+?\}/g, "").length - a.path.replace(/\{.+?\}/g, "").length);
}

/** The package has only github.com's schema. Enterprise Server's is that without `Repository.fullDatabaseId`. */
function loadGraphqlSchema(isEnterprise) {
  const introspection = structuredClone(require("./node_modules/@octokit/graphql-schema/schema.json"));
  if (isEnterprise) {
    const repository = introspection.__schema.types.find((type) => type.name === "Repository");
    repository.fields = repository.fields.filter((field) => field.name !== "fullDatabaseId");
  }
  return graphql.buildClientSchema(introspection);
}

function loadServer(fileName, version) {
  const name = version ? `Enterprise Server ${version}` : "github.com";
  const schema = loadGraphqlSchema(Boolean(version));
  return { name, version, schema, operations: loadOperations(fileName), checked: new Set(), problems: new Map() };
}

const githubCom = loadServer("api.github.com.deref.json");
const enterpriseServers = globSync("ghes-*.deref.json", { cwd: DESCRIPTION_DIRECTORY })
  .sort(new Intl.Collator("en", { numeric: true }).compare)
  .map((fileName) => loadServer(fileName, fileName.match(/\d+\.\d+/)[0]));
assert(enterpriseServers.length > 0, `${DESCRIPTION_DIRECTORY} has no Enterprise Server description`);
const servers = [githubCom, ...enterpriseServers];

/** Converts an OpenAPI schema to a JSON Schema that forbids undeclared fields. */
function toStrictSchema(schema, isResponse) {
  const convert = (inner) => toStrictSchema(inner, isResponse);
  const { properties, items, required, oneOf, anyOf = oneOf, allOf, nullable, ...rest } = schema;
  const converted = { ...rest, items: items && convert(items), anyOf: (anyOf ?? allOf)?.map(convert) };
  if (properties) {
    const entries = Object.entries(properties).map(([name, inner]) => [name, convert(inner)]);
    converted.properties = Object.fromEntries(entries);
    converted.additionalProperties ??= false;
  }
  converted.required = isResponse ? undefined : required;
  return nullable ? { anyOf: [{ type: "null" }, converted] } : converted;
}

const ajv = new Ajv({ strict: false, validateFormats: false });
const validators = new Map();

function assertMatchesSchema(value, content, isResponse) {
  const described = content?.["application/json"]?.schema;
  assert(described, "no body is described");
  if (!validators.has(described)) validators.set(described, ajv.compile(toStrictSchema(described, isResponse)));
  const validate = validators.get(described);
  assert(validate(value), JSON.stringify(validate.errors?.slice(0, 3)));
}

function checkGraphql({ request_body: requestBody, response_body: responseBody, status }, schema) {
  const document = graphql.parse(requestBody.query);
  assert.deepEqual(graphql.validate(schema, document), []);
  if (status !== 200) return;
  const fieldResolver = (parent, _arguments, _context, field) => parent[field.path.key];
  const execution = { schema, document, variableValues: requestBody.variables, rootValue: responseBody.data };
  // A query that does not select `__typename` uses only the fields that every type of the interface has.
  const typeResolver = (value, _context, _field, type) =>
    value.__typename ?? (type.name === "RepositoryOwner" ? "Organization" : "Commit");
  assert.deepEqual(graphql.executeSync({ ...execution, fieldResolver, typeResolver }).errors, undefined);
}

function parsePath(url) {
  // `/repositories/ID` is where GitHub redirects a renamed repo to. It has no description of its own.
  return url.pathname.replace(/^\/api(\/v3)?/, "").replace(/^\/repositories\/\d+/, "/repos/owner/name");
}

function selectServers(exchange, path) {
  if (!SERVER_SPECIFIC_PATH.test(path)) return servers;
  if (!exchange.enterprise_version) return [githubCom];
  const described = enterpriseServers.find(({ version }) => exchange.enterprise_version.startsWith(`${version}.`));
  // A version newer than every description has adopted github.com's form of dispatch, or will.
  return [described ?? (path.endsWith("/dispatches") ? githubCom : enterpriseServers.at(-1))];
}

/** Returns the operation's name. */
function checkExchange(exchange, url, { operations, schema }) {
  const { method, request_body: requestBody, status, response_body: responseBody } = exchange;
  const path = parsePath(url);
  // The page of the manifest flow is not part of the API.
  if (path.endsWith("/settings/apps/new")) return "the manifest flow";
  if (path === "/graphql") {
    checkGraphql(exchange, schema);
    return "graphql";
  }

  const operation = operations.find((entry) => entry.method === method.toLowerCase() && entry.pattern.test(path));
  assert(operation, "there is no such operation");
  for (const name of url.searchParams.keys()) {
    const isDeclared = operation.parameters.some((parameter) => parameter.in === "query" && parameter.name === name);
    assert(isDeclared, `the operation has no query parameter ${name}`);
  }
  if (requestBody !== null && (operation.requestBody || Object.keys(requestBody).length > 0)) {
    assertMatchesSchema(requestBody, operation.requestBody?.content, false);
  }
  assert(status in operation.responses || GENERIC_STATUSES.includes(status), `status ${status} is not described`);
  if (status < 300 && responseBody !== null) {
    assertMatchesSchema(responseBody, operation.responses[status].content, true);
  }
  return operation.operationId;
}

for await (const line of createInterface(createReadStream(process.env.HEADSYNC_EXCHANGES))) {
  const exchange = JSON.parse(line);
  const url = new URL(exchange.url, "http://127.0.0.1");
  // A checkout uses git's smart HTTP protocol, which is not part of the REST API's description.
  if (url.pathname.endsWith(".git/info/refs")) continue;
  for (const server of selectServers(exchange, parsePath(url))) {
    try {
      server.checked.add(checkExchange(exchange, url, server));
    } catch (error) {
      server.problems.set(error.message, `${server.name}: ${exchange.method} ${exchange.url}: ${error.message}`);
    }
  }
}
for (const { name, checked, problems } of servers) {
  problems.forEach((problem) => console.error(problem));
  console.log(`GitHub's contracts, ${name}: ${checked.size} operations checked, ${problems.size} mismatches`);
}
assert(githubCom.checked.size > 0 || process.argv[2] === "--allow-empty", "no exchange was recorded");
process.exitCode = Number(servers.some(({ problems }) => problems.size > 0));
