// Checks recorded exchanges (one JSON object a line) against GitHub's OpenAPI description.
//
// A request must have every required field and no undocumented one. A response may omit fields, since the fake
// server sends only those that shipctl reads, but each field that it has must be documented, with that type.

const fs = require("node:fs");
const requireTool = require("node:module").createRequire(`${process.cwd()}/`);
const Ajv = requireTool("ajv");
const description = requireTool("./node_modules/@octokit/openapi/generated/api.github.com.json");

const ajv = new Ajv({ strict: false, validateFormats: false, allErrors: true });
const resolveRef = (node) =>
  node?.$ref ? resolveRef(node.$ref.split("/").slice(1).reduce((parent, key) => parent[key], description)) : node;

// Converts the parts of the OpenAPI 3.0 schema `node` that `values` use to a JSON Schema that rejects unknown fields.
function buildSchema(node, values, isRequest) {
  const { nullable, properties, items, allOf, oneOf, anyOf, required, type, enum: allowed } = resolveRef(node);
  const alternatives = oneOf ?? anyOf;
  if (allOf) {
    const parts = allOf.map(resolveRef).map((part) => part.properties);
    return buildSchema({ type: "object", properties: Object.assign({}, ...parts) }, values, isRequest);
  }
  const schema = { type, enum: allowed, required: isRequest ? required : undefined };
  if (alternatives) schema.anyOf = alternatives.map((alternative) => buildSchema(alternative, values, isRequest));
  if (items) schema.items = buildSchema(items, values.filter(Array.isArray).flat(), isRequest);
  if (properties) {
    const usedProperties = Object.entries(properties).flatMap(([name, property]) => {
      const fieldValues = values.map((value) => value?.[name]).filter((value) => value !== undefined);
      return fieldValues.length ? [[name, buildSchema(property, fieldValues, isRequest)]] : [];
    });
    Object.assign(schema, { properties: Object.fromEntries(usedProperties), additionalProperties: false });
  }
  return nullable ? { anyOf: [{ type: "null" }, schema] } : schema;
}

function validateBody(name, node, value, isRequest) {
  if (!node) return value == null ? [] : [`${name} has a body, and none is documented`];
  const validate = ajv.compile(JSON.parse(JSON.stringify(buildSchema(node, [value], isRequest))));
  return validate(value)
    ? []
    : validate.errors.map((error) => `${name}${error.instancePath} ${error.message} ${JSON.stringify(error.params)}`);
}

const routes = Object.keys(description.paths)
  .sort((a, b) => a.split("{").length - b.split("{").length)
  .map((template) => [template, new RegExp(`^${template.replace(/\{[^}]+\}/g, "[^/]+")}$`)]);
const getBodySchema = (part) => resolveRef(part)?.content?.["application/json"]?.schema;

function validateExchange({ method, path, query, request, status, response }) {
  const verb = method.toLowerCase();
  const [template] = routes.find(([route, pattern]) => pattern.test(path) && description.paths[route][verb]) ?? [];
  if (!template) return [`${method} ${path}`, ["there is no such operation"]];
  const { parameters = [], requestBody, responses } = description.paths[template][verb];
  const errors = validateBody("request", getBodySchema(requestBody), request, true);
  for (const [name, value] of new URLSearchParams(query)) {
    const parameter = parameters.map(resolveRef).find((entry) => entry.in === "query" && entry.name === name);
    if (!parameter || parameter.schema.enum?.includes(value) === false) errors.push(`parameter ${name}=${value}`);
  }
  // Any request can get a redirect for a renamed repository or a 404, and few operations document those.
  if (status >= 200 && status < 300 && responses[status]) {
    errors.push(...validateBody("response", getBodySchema(responses[status]), response, false));
  } else if (!responses[status] && ![301, 307, 404].includes(status)) {
    errors.push(`status ${status} is not documented`);
  }
  return [`${method} ${template}`, errors];
}

const exchanges = new Set(fs.readFileSync(process.argv[2], "utf8").split("\n").filter(Boolean));
const [operations, errors] = [new Set(), new Set()];
for (const line of exchanges) {
  const [operation, exchangeErrors] = validateExchange(JSON.parse(line));
  operations.add(operation);
  exchangeErrors.forEach((error) => errors.add(`${operation}: ${error}`));
}
console.log(`${exchanges.size} distinct exchanges over ${operations.size} operations`);
console.log([...operations].sort().concat(...errors).join("\n"));
process.exitCode = errors.size || !exchanges.size ? 1 : 0;
