// Written by `slangkit build --emit typescript`. Edits will be lost.
//
//   const kernel = await load(device, "default.scale.generic.f32");
//   kernel.dispatch({ buffers: { heap: [x, y] }, constants: { count: 1000 }, threads: [1000] });
//
// Buffers and constants go by the names in the kernel's source. A heap is a list of buffers.

/** Part of a buffer. In a heap, `offset` must be a multiple of 16. */
export interface View {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly size: number;
}
export type Storage = GPUBuffer | View;
export type KernelId = keyof Signatures;

export interface KernelInfo {
  readonly id: string;
  readonly name: string;
  readonly domain: string;
  readonly variant: string;
  readonly dtype: string;
  readonly status: string;
  readonly attributes: Readonly<Record<string, unknown>>;
  readonly parameters: Readonly<Record<string, unknown>>;
  /** Where tuning found this kernel the fastest of its family. */
  readonly best: readonly { family: string; device: string; adapter: string; case: object }[];
  readonly stage: string;
  readonly entry: string;
  readonly workgroupSize: readonly number[];
  /** The subgroup size that the kernel requires, if any. */
  readonly subgroupSize?: number | null;
  /** Whether a specialization constant may change `workgroupSize`. */
  readonly resizable: boolean;
  /** What to ask of `requestDevice`. */
  readonly requiredFeatures: readonly string[];
  readonly requiredLimits: Readonly<Record<string, number>>;
  readonly sha256: string;
  readonly layout: Layout;
  /** A vertex shader's attributes, or a fragment shader's varyings. */
  readonly inputs: readonly StageVariable[];
  /** A vertex shader's varyings, or a fragment shader's targets. */
  readonly outputs: readonly StageVariable[];
  readonly code: string;
}

/** The scalar or vector at one location. */
export interface StageVariable {
  readonly name: string;
  readonly location: number;
  readonly dtype: string;
  readonly components: number;
  /** 1 for the second colour of dual-source blending. */
  readonly blendSource: number;
}

interface Place {
  readonly group: number;
  readonly binding: number;
}
interface Resource extends Place {
  readonly name: string;
  readonly kind: string;
  readonly writable: boolean;
  /** "storage-buffer", "sampled-image", "storage-image" or "sampler". */
  readonly descriptor?: string | null;
  readonly image?: ImageType;
  /** For a sampler: whether it compares. */
  readonly comparison?: boolean;
  /** An array's length. Its elements take that many bindings in a row. */
  readonly count?: number;
}
interface ImageType {
  readonly dimension: string;
  /** The scalar that reading a texel gives. */
  readonly dtype: string;
  readonly access: "read" | "write" | "read-write";
  readonly arrayed: boolean;
  readonly multisampled: boolean;
  readonly depth: boolean;
  /** A storage texture's format. */
  readonly format: string | null;
}
/** A heap, or a single buffer, that lies in the arena. */
interface Packed {
  readonly name: string;
  readonly writable: boolean;
  readonly row: number;
  readonly slots: number;
}
interface Field {
  readonly name: string;
  readonly dtype: string;
  readonly offset: number;
  readonly shape: readonly number[];
  readonly strides: readonly number[];
}
interface Block extends Place {
  readonly size: number;
  readonly fields: readonly Field[];
}
interface Arena extends Place {
  readonly tableBinding: number;
  readonly rows: number;
  readonly members: readonly Packed[];
}
interface Layout {
  readonly resources: readonly Resource[];
  readonly blocks: readonly Block[];
  readonly arena: Arena | null;
  readonly overrides: readonly { name: string; key: string }[];
  readonly entries: readonly (Place & { kind: Partial<GPUBindGroupLayoutEntry> })[];
  readonly elements: Readonly<Record<string, ElementLayout>>;
}

type Part<Key extends string, T> = {} extends T ? { [K in Key]?: T } : { [K in Key]: T };
export type Launch<Id extends KernelId> = Part<"buffers", Signatures[Id]["buffers"]> &
  Part<"constants", Signatures[Id]["constants"]> &
  ({ groups: readonly number[]; threads?: never } | { threads: readonly number[]; groups?: never });

export interface Kernel<Id extends KernelId> {
  readonly info: KernelInfo;
  readonly pipeline: GPUComputePipeline;
  /** Runs it now, or records it in `encoder`. Threads round up to whole workgroups. */
  dispatch(launch: Launch<Id>, encoder?: GPUCommandEncoder): void;
}

// GPUBufferUsage is not a global outside browsers.
const [MAP_READ, COPY_SRC, COPY_DST, UNIFORM, STORAGE] = [0x1, 0x4, 0x8, 0x40, 0x80];
const [SAMPLED_TEXTURE, STORAGE_TEXTURE] = [0x4, 0x8];
const ROW_BYTES = 16;

export function find(id: string): KernelInfo | undefined {
  return kernels.find((kernel) => kernel.id === id);
}

/** `layout` may be made from `layoutEntries`. */
export async function load<Id extends KernelId>(
  device: GPUDevice,
  id: Id,
  specialize?: Signatures[Id]["specialize"],
  layout: GPUPipelineLayout | "auto" = "auto",
): Promise<Kernel<Id>> {
  const info = find(id);
  if (info?.stage !== "compute") throw new Error(`${id} is not a compute kernel in this build`);
  for (const feature of info.requiredFeatures) {
    if (!device.features.has(feature)) throw new Error(`${id} needs the feature ${feature}`);
  }
  const constants: Record<string, number> = {};
  for (const [name, value] of Object.entries(specialize ?? {})) {
    const override = info.layout.overrides.find((each) => each.name === name);
    if (!override) throw new Error(`${id} has no specialization constant ${name}`);
    if (value !== undefined) constants[override.key] = Number(value);
  }
  const module = device.createShaderModule({ label: id, code: info.code });
  const compute = { module, entryPoint: info.entry, constants };
  const pipeline = await device.createComputePipelineAsync({ label: id, layout, compute });
  const sizeIsKnown = !info.resizable || Object.keys(constants).length === 0;
  const scratch: GPUBuffer[] = [];
  return {
    info,
    pipeline,
    dispatch(launch, encoder) {
      if (launch.threads && !sizeIsKnown) {
        throw new Error(`${id}: its workgroup size is specialized, so give groups, not threads`);
      }
      const groups =
        launch.groups ?? launch.threads.map((n, i) => Math.ceil(n / (info.workgroupSize[i] ?? 1)));
      const commands = encoder ?? device.createCommandEncoder();
      new Binder(device, info, scratch, launch as Given).record(commands, pipeline, groups);
      if (!encoder) device.queue.submit([commands.finish()]);
    },
  };
}

/**
 * One view for each size in bytes, all in one buffer. A heap of such views is bound where it
 * lies; any other heap is copied together before each dispatch, and back after it.
 */
export function allocate<const Sizes extends readonly number[]>(
  device: GPUDevice,
  sizes: Sizes,
): { -readonly [K in keyof Sizes]: View } {
  const offsets = [0];
  for (const size of sizes) offsets.push(roundUp(offsets[offsets.length - 1]! + size, 256));
  const size = offsets[sizes.length]!;
  const buffer = device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
  const views = sizes.map((size, i) => ({ buffer, offset: offsets[i]!, size: roundUp(size, 4) }));
  return views as { -readonly [K in keyof Sizes]: View };
}

/** The bytes of a buffer, once all that has been submitted has run. */
export async function read(device: GPUDevice, storage: Storage): Promise<ArrayBuffer> {
  const { buffer, offset, size } = viewOf(storage);
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, offset, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(MAP_READ);
  const bytes = staging.getMappedRange().slice(0);
  staging.destroy();
  return bytes;
}

interface Given {
  readonly buffers?: Readonly<Record<string, unknown>>;
  readonly constants?: Readonly<Record<string, unknown>>;
}
/** A stretch of a caller's buffer, and where its copy starts in the arena. */
interface Span {
  buffer: GPUBuffer;
  offset: number;
  size: number;
  start: number;
  written: boolean;
}

/** The bindings of one dispatch, and the copies that they call for. */
class Binder {
  private readonly device: GPUDevice;
  private readonly info: KernelInfo;
  private readonly given: Given;
  /** Kept from one dispatch to the next, which is safe since commands run in order. */
  private readonly scratch: GPUBuffer[];
  private scratchUsed = 0;
  private readonly groups: GPUBindGroupEntry[][] = [];
  private readonly before: [from: View, to: View][] = [];
  private readonly after: [from: View, to: View][] = [];

  constructor(device: GPUDevice, info: KernelInfo, scratch: GPUBuffer[], given: Given) {
    this.device = device;
    this.info = info;
    this.scratch = scratch;
    this.given = given;
  }

  record(encoder: GPUCommandEncoder, pipeline: GPUComputePipeline, groups: readonly number[]) {
    const { resources, blocks, arena } = this.info.layout;
    for (const block of blocks) {
      this.uniform(block, block.size, (data) => block.fields.forEach((f) => this.pack(data, f)));
    }
    const plain = resources.filter(isBuffer);
    const views = plain.map((resource) => viewOf(this.buffer(resource.name) as Storage));
    const written = views.filter((_, i) => plain[i]!.writable);
    written.forEach((view, i) => this.refuseAliases(view, written.slice(i + 1)));
    plain.forEach((resource, i) => {
      const view = views[i]!;
      // One dispatch may not use a buffer both as read-only and as writable.
      const clashes = !resource.writable && written.some((other) => other.buffer === view.buffer);
      this.bind(resource, clashes ? this.snapshot(view) : view);
    });
    resources.filter((each) => !isBuffer(each)).forEach((each) => this.handles(each));
    if (arena) this.arena(arena, views, written);

    const copy = ([from, to]: [View, View]) =>
      encoder.copyBufferToBuffer(from.buffer, from.offset, to.buffer, to.offset, from.size);
    this.before.forEach(copy);
    const pass = encoder.beginComputePass({ label: this.info.id });
    pass.setPipeline(pipeline);
    for (const [index, entries = []] of this.groups.entries()) {
      const layout = pipeline.getBindGroupLayout(index);
      pass.setBindGroup(index, this.device.createBindGroup({ layout, entries }));
    }
    pass.dispatchWorkgroups(groups[0] ?? 1, groups[1] ?? 1, groups[2] ?? 1);
    pass.end();
    this.after.forEach(copy);
  }

  private fail(message: string): never {
    throw new Error(`${this.info.id}: ${message}`);
  }

  private buffer(name: string): unknown {
    return own(this.given.buffers, name) ?? this.fail(`the buffer ${name} is missing`);
  }

  /** Binds a texture, a sampler, or an array of either. */
  private handles({ name, kind, group, binding, count, image }: Resource) {
    const given = own(this.given.buffers, name) ?? this.fail(`the ${kind} ${name} is missing`);
    const items = (count ? given : [given]) as readonly GPUBindingResource[];
    if (count && items.length !== count) this.fail(`${name} takes a list of ${count} ${kind}s`);
    items.forEach((item, index) => {
      if (image && isTexture(item)) {
        const wanted = textureMismatch(item, image);
        if (wanted) this.fail(`${name} needs ${wanted}`);
        item = textureView(item, image);
      }
      this.bind({ group, binding: binding + index }, item);
    });
  }

  private bind({ group, binding }: Place, resource: GPUBindingResource) {
    (this.groups[group] ??= []).push({ binding, resource });
  }

  private uniform(place: Place, size: number, fill: (data: DataView) => void) {
    const buffer = this.device.createBuffer({ size, usage: UNIFORM, mappedAtCreation: true });
    fill(new DataView(buffer.getMappedRange()));
    buffer.unmap();
    this.bind(place, { buffer });
  }

  private pack(data: DataView, field: Field) {
    const given = own(this.given.constants, field.name);
    if (given === undefined && !isPadding(field.name)) {
      this.fail(`the constant ${field.name} is missing`);
    }
    const values = field.shape.length ? Array.from((given ?? []) as Iterable<unknown>) : [given ?? 0];
    const room = field.shape.reduce((product, length) => product * length, 1);
    if (values.length > room) this.fail(`${field.name} holds ${room} values, not ${values.length}`);
    values.forEach((value, flat) => {
      let offset = field.offset;
      for (let axis = field.shape.length - 1; axis >= 0; axis--) {
        offset += (flat % field.shape[axis]!) * field.strides[axis]!;
        flat = Math.floor(flat / field.shape[axis]!);
      }
      setNumber(data, offset, field.dtype, value as number | bigint | boolean);
    });
  }

  private refuseAliases(view: View, others: readonly View[]) {
    if (others.some((other) => overlaps(view, other))) {
      this.fail("WebGPU cannot bind the same bytes to two writable bindings");
    }
  }

  private temporary(size: number): GPUBuffer {
    const index = this.scratchUsed++;
    if ((this.scratch[index]?.size ?? -1) < size) {
      this.scratch[index] = this.device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST });
    }
    return this.scratch[index]!;
  }

  private snapshot(view: View): View {
    if (!(view.buffer.usage & COPY_SRC)) this.fail("an input that is also written needs COPY_SRC");
    const copy = { buffer: this.temporary(view.size), offset: 0, size: view.size };
    this.before.push([view, copy]);
    return copy;
  }

  private arena(arena: Arena, plain: readonly View[], written: readonly View[]) {
    const slots = arena.members.flatMap(({ name, row, slots, writable }) => {
      const views = ([this.buffer(name)].flat() as Storage[]).map(viewOf);
      if (views.length > slots) this.fail(`${name} has ${slots} slots, not ${views.length}`);
      if (views.some((view) => view.offset % 16)) this.fail(`offsets in ${name} must divide by 16`);
      if (writable) views.forEach((view) => this.refuseAliases(view, written));
      return views.map((view, slot) => ({ ...view, row: row + slot, writable }));
    });
    const home = slots[0]?.buffer;
    const end = slots.reduce((most, slot) => Math.max(most, slot.offset + slot.size), 0);
    let starts = slots.map((slot) => slot.offset);
    if (
      home &&
      end <= this.device.limits.maxStorageBufferBindingSize &&
      slots.every((slot) => slot.buffer === home) &&
      plain.every((view) => view.buffer !== home)
    ) {
      this.bind(arena, { buffer: home, size: Math.min(home.size, roundUp(end, 16)) });
    } else {
      starts = this.gather(arena, slots);
    }
    const table = { group: arena.group, binding: arena.tableBinding };
    this.uniform(table, arena.rows * ROW_BYTES, (data) =>
      slots.forEach(({ row, size }, i) => {
        data.setUint32(row * ROW_BYTES, starts[i]!, true);
        data.setUint32(row * ROW_BYTES + 4, size, true);
      }),
    );
  }

  /** Copies the views into one buffer, so that those that overlap still do. Gives their starts. */
  private gather(place: Place, views: readonly (View & { writable: boolean })[]): number[] {
    const spans: Span[] = [];
    const spanOf = new Map<View, Span>();
    for (const view of [...views].sort((a, b) => a.offset - b.offset)) {
      let span = spans.find((each) => overlaps(each, view));
      if (!span) spans.push((span = { ...view, start: 0, written: false }));
      span.size = Math.max(span.size, view.offset + view.size - span.offset);
      span.written ||= view.writable;
      spanOf.set(view, span);
    }
    let size = 0;
    for (const span of spans) [span.start, size] = [size, roundUp(size + span.size, 256)];
    if (size > this.device.limits.maxStorageBufferBindingSize) {
      this.fail(`its heap takes ${size} bytes, beyond the device's maxStorageBufferBindingSize`);
    }
    size = Math.max(size, 256);
    const buffer = this.temporary(size);
    for (const span of spans) {
      const needed = COPY_SRC | (span.written ? COPY_DST : 0);
      if ((span.buffer.usage & needed) !== needed) {
        this.fail("a heap's buffers need COPY_SRC and COPY_DST, or must come from allocate()");
      }
      const copy = { buffer, offset: span.start, size: span.size };
      this.before.push([span, copy]);
      if (span.written) this.after.push([copy, span]);
    }
    this.bind(place, { buffer, size });
    return views.map((view) => spanOf.get(view)!.start + view.offset - spanOf.get(view)!.offset);
  }
}

function own(record: Readonly<Record<string, unknown>> | undefined, key: string): unknown {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** A texel buffer is a storage buffer in WebGPU. */
function isBuffer(resource: Resource): boolean {
  return resource.kind === "buffer" || resource.image?.dimension === "buffer";
}

function isPadding(name: string): boolean {
  return name.slice(name.lastIndexOf(".") + 1).startsWith("_");
}

function viewOf(storage: Storage): View {
  return "buffer" in storage ? storage : { buffer: storage, offset: 0, size: storage.size };
}

function overlaps(a: View, b: View): boolean {
  return a.buffer === b.buffer && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

function setNumber(data: DataView, at: number, dtype: string, value: number | bigint | boolean) {
  const number = Number(value);
  if (dtype === "f32") data.setFloat32(at, number, true);
  else if (dtype === "f64") data.setFloat64(at, number, true);
  else if (dtype === "f16") data.setUint16(at, shortFloat(number, 10), true);
  else if (dtype === "bf16") data.setUint16(at, shortFloat(number, 7), true);
  else if (dtype.endsWith("64")) data.setBigUint64(at, BigInt(value), true);
  else if (dtype.endsWith("32")) data.setUint32(at, number, true);
  else if (dtype.endsWith("16")) data.setUint16(at, number, true);
  else data.setUint8(at, number);
}

/** The bits of the nearest 16-bit float that has this many bits of fraction; ties go to even. */
function shortFloat(value: number, fractionBits: number): number {
  const [one, bias] = [2 ** fractionBits, 2 ** (14 - fractionBits) - 1];
  const infinity = 0x8000 - one;
  const sign = value < 0 || Object.is(value, -0) ? 0x8000 : 0;
  if (!Number.isFinite(value)) return sign | infinity | (Number.isNaN(value) ? one / 2 : 0);
  const exponent = Math.max(Math.floor(Math.log2(Math.abs(value))), 1 - bias);
  const scaled = Math.abs(value) * 2 ** (fractionBits - exponent);
  const rounded = scaled % 1 === 0.5 ? 2 * Math.round(scaled / 2) : Math.round(scaled);
  return sign | Math.min((exponent + bias - 1) * one + rounded, infinity);
}
