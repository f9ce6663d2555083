// Validates WGSL with Tint, on Dawn's null backend, which needs no driver.
// The argument is the entry file of the npm package `webgpu`. Each line of input is a shader as
// a JSON string; each line of output is its messages.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { create } = await import(pathToFileURL(process.argv[2]));
// Dawn crashes if this is collected while its device lives.
globalThis.gpu = create(["backend=null"]);
const adapter = await globalThis.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: [...adapter.features] });

for await (const line of createInterface({ input: process.stdin })) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code: JSON.parse(line) });
  const [info, error] = await Promise.all([module.getCompilationInfo(), device.popErrorScope()]);
  const messages = [...info.messages].map((m) => [m.type, m.message, m.lineNum, m.linePos]);
  if (error && !messages.some(([type]) => type === "error")) {
    messages.push(["error", error.message, 0, 0]);
  }
  process.stdout.write(`tint:${JSON.stringify(messages)}\n`);
}
process.exit(0);
