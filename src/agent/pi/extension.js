// shipctl's pi extension. `step` is prepended to this file when it is written for a child.
import { execFile } from "node:child_process";

export default function (pi) {
  pi.registerProvider(step.provider, step.route);

  pi.registerTool({
    name: step.resultTool,
    label: "Result",
    description: "Gives your result and ends your work. Call it once, by itself, as your last action.",
    parameters: step.schema,
    execute: async (_id, result) => ({
      content: [{ type: "text", text: "Received." }],
      details: result,
      terminate: true,
    }),
  });

  pi.on("tool_call", async ({ toolName, input }, { cwd }) => {
    const reason = await findDenialReason({ tool_name: toolName, tool_input: input, cwd });
    if (reason) return { block: true, reason };
  });

  // pi's own events report a provider error only as text, without its status or headers.
  pi.on("after_provider_response", ({ status, headers }, { ui }) => {
    if (status >= 400) ui.notify(JSON.stringify({ status, headers }));
  });
}

function findDenialReason(call) {
  return new Promise((resolve) => {
    const hook = execFile("/bin/sh", ["-c", step.hook], (error, _stdout, stderr) =>
      resolve(error && (stderr.trim() || "shipctl's policy server did not respond, so the tool call is refused")),
    );
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(call));
  });
}
