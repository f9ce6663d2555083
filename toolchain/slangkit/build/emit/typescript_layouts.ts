/** What a host may know of a binding and the shader does not. */
export interface LayoutOptions {
  /** Textures whose format cannot be filtered, and the samplers used with them, by name. */
  readonly unfiltered?: readonly string[];
}

const VISIBILITY: Readonly<Record<string, number>> = { vertex: 1, fragment: 2, compute: 4 };

/**
 * For each bind group, the entries of its layout. `ids` are the stages of one pipeline: a compute
 * kernel, or a vertex and a fragment shader.
 */
export function layoutEntries(
  ids: readonly KernelId[],
  { unfiltered = [] }: LayoutOptions = {},
): GPUBindGroupLayoutEntry[][] {
  const groups: GPUBindGroupLayoutEntry[][] = [];
  const unknown = new Set(unfiltered);
  for (const id of ids) {
    const info = find(id);
    if (!info) throw new Error(`${id} is not in this build`);
    const named = info.layout.resources.filter((resource) => unfiltered.includes(resource.name));
    named.forEach((resource) => unknown.delete(resource.name));
    for (const { group, binding, kind } of info.layout.entries) {
      if (!Object.keys(kind).length) {
        throw new Error(`${id}: WebGPU has no layout for binding ${binding} of group ${group}`);
      }
      const isNamed = named.some((resource) => occupies(resource, { group, binding }));
      const entry = { binding, visibility: VISIBILITY[info.stage]!, ...kind };
      const entries = (groups[group] ??= []);
      const index = entries.findIndex((other) => other.binding === binding);
      const own = isNamed ? withoutFiltering(entry) : entry;
      if (index < 0) entries.push(own);
      else entries[index] = shared(entries[index]!, own, `binding ${binding} of group ${group}`);
    }
  }
  for (const name of unknown) throw new Error(`${ids.join(", ")}: no resource is named ${name}`);
  return Array.from(groups, (entries) => entries ?? []);
}

function occupies(resource: Resource, { group, binding }: Place): boolean {
  const index = binding - resource.binding;
  return resource.group === group && index >= 0 && index < (resource.count ?? 1);
}

function withoutFiltering(entry: GPUBindGroupLayoutEntry): GPUBindGroupLayoutEntry {
  if (entry.sampler?.type === "filtering") return { ...entry, sampler: { type: "non-filtering" } };
  if (entry.texture?.sampleType !== "float") return entry;
  return { ...entry, texture: { ...entry.texture, sampleType: "unfilterable-float" } };
}

/** The entry that serves two stages. Their blocks may differ in size, and in nothing else. */
function shared(a: GPUBindGroupLayoutEntry, b: GPUBindGroupLayoutEntry, place: string) {
  const kindOf = (entry: GPUBindGroupLayoutEntry) =>
    JSON.stringify([entry.buffer?.type, entry.sampler, entry.texture, entry.storageTexture]);
  if (kindOf(a) !== kindOf(b)) throw new Error(`the stages disagree about ${place}`);
  const larger = (a.buffer?.minBindingSize ?? 0) < (b.buffer?.minBindingSize ?? 0) ? b : a;
  return { ...larger, visibility: a.visibility | b.visibility };
}

function isTexture(resource: unknown): resource is GPUTexture {
  return typeof (resource as Partial<GPUTexture>).createView === "function";
}

/** Why a texture cannot stand for an image; "" if it can. */
function textureMismatch(texture: GPUTexture, image: ImageType): string {
  const dimension = image.dimension === "cube" ? "2d" : image.dimension;
  if (texture.dimension !== dimension) return `a ${dimension} texture, not ${texture.dimension}`;
  if (image.format && texture.format !== image.format) {
    return `the format ${image.format}, not ${texture.format}`;
  }
  if (image.format) return texture.usage & STORAGE_TEXTURE ? "" : "the usage STORAGE_BINDING";
  return texture.usage & SAMPLED_TEXTURE ? "" : "the usage TEXTURE_BINDING";
}

/** The view that the shader expects. A storage texture is seen at its first mip level. */
function textureView(texture: GPUTexture, image: ImageType): GPUTextureView {
  return texture.createView({
    dimension: (image.dimension + (image.arrayed ? "-array" : "")) as GPUTextureViewDimension,
    aspect: texture.format.startsWith("depth") && image.dtype === "f32" ? "depth-only" : "all",
    ...(image.format ? { mipLevelCount: 1 } : {}),
  });
}
