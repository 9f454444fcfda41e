// Runs the `emulate` package's GitHub beside a bare repository, and prints the address of its API.
//
// emulate has no git transport, but it hashes objects as git does. This proxy forwards requests unchanged. Before
// each one it imports new branches and gives them a passing check, and after a merge it exports the merge commit.
//
//   emulate.cjs BARE_REPOSITORY        serves until its stdin closes
//   emulate.cjs call URL TOKEN [BODY]  sends one request, and prints the response

const { execFileSync } = require("node:child_process");
const http = require("node:http");
const { once } = require("node:events");

async function sendRequest(url, token, body, method = body ? "POST" : "GET") {
  const response = await fetch(url, { method, body, headers: { authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error(`${method} ${url}: ${response.status} ${await response.text()}`);
  return response.text();
}

async function listenOnFreePort(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function serveRepository(barePath) {
  const portProbe = http.createServer();
  const port = await listenOnFreePort(portProbe);
  await once(portProbe.close(), "close");
  const logins = ["bot", "writer", "outsider"];
  const { createEmulator } = await import(`${process.cwd()}/node_modules/emulate/dist/api.js`);
  await createEmulator({
    service: "github",
    hostname: "127.0.0.1",
    port,
    seed: {
      tokens: Object.fromEntries(logins.map((login) => [login, { login }])),
      github: { users: logins.map((login) => ({ login })), repos: [{ owner: "bot", name: "app", auto_init: true }] },
    },
  });
  const emulator = `http://127.0.0.1:${port}`;
  const callApi = async (method, path, body) =>
    JSON.parse((await sendRequest(`${emulator}/repos/bot/app/${path}`, "bot", JSON.stringify(body), method)) || "null");
  const runGit = (args, env) => execFileSync("git", args, { cwd: barePath, env: { ...process.env, ...env } }).toString();
  const readGitLines = (...args) => runGit(args).split("\n").filter(Boolean);

  async function importCommit(commit) {
    const tree = readGitLines("ls-tree", commit).map((line) => {
      const [mode, type, id, path] = line.split(/\s/);
      return { mode, type, path, content: runGit(["cat-file", "blob", id]) };
    });
    const format = "--format=%P%x00%an%x00%ae%x00%aI%x00%cn%x00%ce%x00%cI%x00%B%x00";
    const [parents, ...fields] = runGit(["log", "-1", format, commit]).split("\0");
    const buildSignature = ([name, email, date]) => ({ name, email, date });
    const { sha } = await callApi("POST", "git/commits", {
      tree: (await callApi("POST", "git/trees", { tree })).sha,
      parents: parents.split(" ").filter(Boolean),
      author: buildSignature(fields),
      committer: buildSignature(fields.slice(3)),
      message: fields[6],
    });
    if (sha !== commit) throw new Error(`emulate stored the commit ${commit} as ${sha}`);
  }

  const importedRefs = new Set();
  async function importNewBranches() {
    for (const line of readGitLines("for-each-ref", "--format=%(refname) %(objectname)", "refs/heads/plan")) {
      const [ref, sha] = line.split(" ");
      if (importedRefs.has(ref)) continue;
      importedRefs.add(ref);
      for (const commit of readGitLines("rev-list", "--reverse", `main..${sha}`)) await importCommit(commit);
      await callApi("POST", "git/refs", { ref, sha });
      await callApi("POST", "check-runs", { name: "ci", head_sha: sha, status: "completed", conclusion: "success" });
    }
  }

  async function exportCommit(sha) {
    const { tree, parents, message, author } = await callApi("GET", `git/commits/${sha}`);
    const env = {};
    for (const role of ["AUTHOR", "COMMITTER"]) {
      for (const key of ["name", "email", "date"]) env[`GIT_${role}_${key.toUpperCase()}`] = author[key];
    }
    runGit(["commit-tree", tree.sha, "-m", message, ...parents.flatMap((parent) => ["-p", parent.sha])], env);
    runGit(["update-ref", "refs/heads/main", sha]);
  }

  const [start] = readGitLines("rev-parse", "main");
  await importCommit(start);
  await callApi("PATCH", "git/refs/heads/main", { sha: start, force: true });
  await callApi("PUT", "collaborators/writer", { permission: "push" });
  await callApi("PUT", "branches/main/protection", {
    required_status_checks: { strict: true, contexts: ["ci"] },
    required_pull_request_reviews: { required_approving_review_count: 1 },
    enforce_admins: true,
    restrictions: null,
  });

  const proxy = http.createServer(async (request, response) => {
    const requestBody = Buffer.concat(await request.toArray());
    await importNewBranches();
    const { method, headers, url } = request;
    const upstreamResponse = await fetch(emulator + url, { method, headers, body: requestBody.length ? requestBody : undefined });
    const text = await upstreamResponse.text();
    if (upstreamResponse.ok && url.endsWith("/merge")) await exportCommit(JSON.parse(text).sha);
    response.writeHead(upstreamResponse.status, Object.fromEntries(upstreamResponse.headers)).end(text);
  });
  console.log(`http://127.0.0.1:${await listenOnFreePort(proxy)}`);
  process.stdin.on("end", () => process.exit()).resume();
}

const [command, ...args] = process.argv.slice(2);
if (command === "call") sendRequest(...args).then(console.log);
else serveRepository(command);
