// Validates WGSL with Tint, on Dawn's null backend, which needs no driver.
// The argument is the entry file of the npm package `webgpu`. Each line of input is a request in
// JSON, as tint.py and dawn_pipelines.py write it, and each line of output is the answer.
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { create } = await import(pathToFileURL(process.argv[2]));
// Dawn crashes if this is collected while its device lives.
globalThis.gpu = create(["backend=null"]);
const offered = await globalThis.gpu.requestAdapter();
const devices = new Map();

// A device with just these features and limits, as far as the adapter has them.
async function deviceWith(features, limits) {
  const descriptor = {
    requiredFeatures: features.filter((name) => offered.features.has(name)),
    requiredLimits: Object.fromEntries(limits.filter(([name, n]) => n <= offered.limits[name])),
  };
  const key = JSON.stringify(descriptor);
  if (!devices.has(key)) {
    // An adapter gives only one device.
    const adapter = await globalThis.gpu.requestAdapter();
    devices.set(key, await adapter.requestDevice(descriptor));
  }
  return devices.get(key);
}

function layoutOf(device, groups) {
  if (!groups) return "auto";
  const bindGroupLayouts = groups.map((entries) => device.createBindGroupLayout({ entries }));
  return device.createPipelineLayout({ bindGroupLayouts });
}

// `module` is that of `judged`, the code whose messages are wanted.
function makePipeline(device, { groups, stages }, judged, module) {
  const descriptor = { layout: layoutOf(device, groups) };
  for (const [name, { code, ...stage }] of Object.entries(stages)) {
    const own = code === judged ? module : device.createShaderModule({ code });
    descriptor[name] = { ...stage, module: own };
  }
  if (descriptor.compute) return device.createComputePipeline(descriptor);
  const depthStencil = { format: "depth32float", depthWriteEnabled: true, depthCompare: "less" };
  return device.createRenderPipeline({ ...descriptor, depthStencil });
}

async function answer({ code, pipeline }) {
  const limits = Object.entries(pipeline?.limits ?? {});
  const device = await deviceWith(pipeline?.features ?? [...offered.features], limits);
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  if (pipeline) makePipeline(device, pipeline, code, module);
  const [info, error] = await Promise.all([module.getCompilationInfo(), device.popErrorScope()]);
  const messages = [...info.messages].map((m) => [m.type, m.message, m.lineNum, m.linePos]);
  const lacking = limits.filter(([name, n]) => n > offered.limits[name]);
  return {
    messages,
    refusal: messages.some(([type]) => type === "error") ? null : (error?.message ?? null),
    lacking: Object.fromEntries(lacking.map(([name]) => [name, offered.limits[name]])),
  };
}

// Most kernels ask for this one, and the first of them is still being compiled.
await deviceWith([], []);
for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(`tint:${JSON.stringify(await answer(JSON.parse(line)))}\n`);
}
process.exit(0);
