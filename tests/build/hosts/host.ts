// Runs drift.slang, and draws with sprite.slang. Every layout comes from kernels.ts.
import { allocate, find, layoutEntries, load, pack, read, unpack } from "./kernels.js";
import type { ElementOf, KernelId, LayoutOptions } from "./kernels.js";

const DRIFT = "default.drift.generic.f32";
const SIDE = 2;
const ROW_BYTES = 256;

function layoutOf(device: GPUDevice, ids: KernelId[], options?: LayoutOptions) {
  const groups = layoutEntries(ids, options);
  const bindGroupLayouts = groups.map((entries) => device.createBindGroupLayout({ entries }));
  return device.createPipelineLayout({ bindGroupLayouts });
}

/** A square texture whose bytes count up from `first`. */
function texture(device: GPUDevice, first: number, format: GPUTextureFormat = "rgba8unorm") {
  const made = device.createTexture({ size: [SIDE, SIDE], format, usage: 0x1f });
  const bytes = Uint8Array.from({ length: 4 * SIDE * SIDE }, (_, i) => first + i);
  device.queue.writeTexture({ texture: made }, bytes, { bytesPerRow: 4 * SIDE }, [SIDE, SIDE]);
  return made;
}

function filled(device: GPUDevice, bytes: ArrayBuffer) {
  const buffer = device.createBuffer({ size: bytes.byteLength, usage: 0xec });
  device.queue.writeBuffer(buffer, 0, bytes);
  return buffer;
}

async function texelsOf(device: GPUDevice, texture: GPUTexture): Promise<number[]> {
  const [{ buffer }] = allocate(device, [SIDE * ROW_BYTES]);
  const encoder = device.createCommandEncoder();
  encoder.copyTextureToBuffer({ texture }, { buffer, bytesPerRow: ROW_BYTES }, [SIDE, SIDE]);
  device.queue.submit([encoder.finish()]);
  return [...new Uint8Array(await read(device, buffer))].filter((_, i) => i % ROW_BYTES < 4 * SIDE);
}

function failure(action: () => unknown): string {
  try {
    action();
  } catch (error) {
    return (error as Error).message;
  }
  return "";
}

async function drift(device: GPUDevice) {
  const kernel = await load(device, DRIFT, {}, layoutOf(device, [DRIFT]));
  const mote = (i: number): ElementOf<typeof DRIFT, "motes"> => ({
    age: i,
    position: [i, 10, 20],
    cell: [i % 2, i >> 1],
    colour: [0, 0, 0],
    alive: false,
  });
  const buffers = {
    motes: filled(device, pack(DRIFT, "motes", [0, 1, 2].map(mote))),
    picture: texture(device, 0),
    smooth: device.createSampler({ magFilter: "linear" }),
    palette: texture(device, 100).createView(),
    "palette.sampler": device.createSampler(),
    trail: texture(device, 200),
  };
  const launch = { buffers, constants: { time: 2, velocity: [0.5, -1, 4], count: 3 }, threads: [3] };
  kernel.dispatch(launch);
  const motes = unpack(DRIFT, "motes", await read(device, buffers.motes));
  const rows = motes.map((m) => [m.age, ...m.position, ...m.cell, ...m.colour, Number(m.alive)]);

  const trail = texture(device, 0, "r32float");
  const { "palette.sampler": _, ...unsampled } = buffers;
  const errors = [
    failure(() => kernel.dispatch({ ...launch, buffers: unsampled })),
    failure(() => kernel.dispatch({ ...launch, buffers: { ...buffers, trail } })),
    // @ts-expect-error: a position has three components
    failure(() => pack(DRIFT, "motes", [mote(0), { ...mote(1), position: [1, 2] }])),
    // @ts-expect-error: the other members are missing
    failure(() => pack(DRIFT, "motes", [{ age: 1 }])),
    // @ts-expect-error: an image has no elements
    failure(() => pack(DRIFT, "trail", [])),
    failure(() => layoutEntries([DRIFT], { unfiltered: ["pitcure"] })),
  ];
  return { rows: [...rows, await texelsOf(device, buffers.trail)], errors };
}

/** Arrays of textures, a texel buffer, a depth texture, and a format that cannot be filtered. */
async function gather(device: GPUDevice) {
  const id = "default.gather.generic.f32";
  const layout = layoutOf(device, [id], { unfiltered: ["heights"] });
  const kernel = await load(device, id, {}, layout);
  const heights = device.createTexture({ size: [1, 1], format: "r32float", usage: 0x6 });
  device.queue.writeTexture({ texture: heights }, new Float32Array([7.5]), {}, [1, 1]);
  const shadow = device.createTexture({ size: [1, 1], format: "depth32float", usage: 0x4 });
  const [result] = allocate(device, [24]);
  const buffers = {
    tiles: [texture(device, 10), texture(device, 50)],
    smooth: device.createSampler({ magFilter: "linear" }),
    weights: filled(device, new Float32Array([1, 2, 3]).buffer),
    heights,
    shadow,
    compare: device.createSampler({ compare: "greater" }),
    nearest: device.createSampler(),
    result,
  };
  kernel.dispatch({ buffers, groups: [1] });
  return unpack(id, "result", await read(device, result));
}

async function draw(device: GPUDevice) {
  const ids: KernelId[] = ["default.place.generic.f32", "default.shade.generic.f32"];
  const [vertex, fragment] = ids.map((id) => find(id)!);
  const stage = ({ code, entry }: { code: string; entry: string }) => ({
    module: device.createShaderModule({ code }),
    entryPoint: entry,
  });
  const formats: Record<string, string> = { f32: "float32", u32: "uint32" };
  const buffers = vertex!.inputs.map(({ location, dtype, components }) => {
    const format = (formats[dtype] + (components > 1 ? `x${components}` : "")) as GPUVertexFormat;
    const attributes = [{ shaderLocation: location, offset: 0, format }];
    return { arrayStride: 4 * components, attributes };
  });
  const targets: (GPUTexture | null)[] = [null, null, null];
  for (const { location, dtype } of fragment!.outputs) {
    targets[location] = texture(device, 0, dtype === "u32" ? "rgba8uint" : "rgba8unorm");
  }
  const pipeline = device.createRenderPipeline({
    layout: layoutOf(device, ids),
    vertex: { ...stage(vertex!), buffers },
    fragment: { ...stage(fragment!), targets: targets.map((one) => one && { format: one.format }) },
  });

  const encoder = device.createCommandEncoder();
  const pass = encoder.beginRenderPass({
    colorAttachments: targets.map(
      (one) => one && { view: one.createView(), loadOp: "load", storeOp: "store" },
    ),
  });
  const attributes: Record<string, ArrayBuffer> = {
    corner: new Float32Array([-1, -1, 1, -1, -1, 1]).buffer,
    tag: new Uint32Array([9, 9, 9]).buffer,
  };
  vertex!.inputs.forEach(({ name }, i) => pass.setVertexBuffer(i, filled(device, attributes[name]!)));
  const { group, binding } = vertex!.layout.blocks[0]!;
  const view = filled(device, new Float32Array([4, 0.2, 0, 0]).buffer);
  const entries = [{ binding, resource: { buffer: view } }];
  const layout = pipeline.getBindGroupLayout(group);
  pass.setPipeline(pipeline);
  pass.setBindGroup(group, device.createBindGroup({ layout, entries }));
  pass.draw(3);
  pass.end();
  device.queue.submit([encoder.finish()]);
  const bottomLeft = async ({ name, location }: { name: string; location: number }) => [
    name,
    (await texelsOf(device, targets[location]!)).slice(8, 12),
  ];
  return Object.fromEntries(await Promise.all(fragment!.outputs.map(bottomLeft)));
}

export async function main(device: GPUDevice) {
  return { ...(await drift(device)), gathered: await gather(device), drawn: await draw(device) };
}
