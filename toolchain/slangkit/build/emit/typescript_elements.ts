/** The layout of a value in a buffer. Offsets and strides are in bytes. */
type DataType =
  | { kind: "scalar"; dtype: string; boolean: boolean }
  | { kind: "list"; element: DataType; count: number; stride: number }
  | { kind: "record"; members: readonly { name: string; offset: number; type: DataType }[] };
interface ElementLayout {
  readonly stride: number;
  readonly type: DataType;
}

/** The buffers of a kernel whose elements have a type. */
export type TypedBuffer<Id extends KernelId> = keyof Signatures[Id]["elements"] & string;
export type ElementOf<Id extends KernelId, Name extends TypedBuffer<Id>> =
  Signatures[Id]["elements"][Name];

/** The bytes of a buffer that holds these elements, padded with zeros to a multiple of 4. */
export function pack<Id extends KernelId, Name extends TypedBuffer<Id>>(
  id: Id,
  name: Name,
  elements: ArrayLike<ElementOf<Id, Name>>,
): ArrayBuffer {
  const { stride, type } = elementLayout(id, name);
  const bytes = new ArrayBuffer(roundUp(elements.length * stride, 4));
  const data = new DataView(bytes);
  for (let i = 0; i < elements.length; i++) {
    setValue(data, i * stride, type, elements[i], () => `${id}: ${name}[${i}]`);
  }
  return bytes;
}

/** As many whole elements as these bytes of a buffer hold. */
export function unpack<Id extends KernelId, Name extends TypedBuffer<Id>>(
  id: Id,
  name: Name,
  bytes: ArrayBuffer,
): ElementOf<Id, Name>[] {
  const { stride, type } = elementLayout(id, name);
  const count = Math.floor(bytes.byteLength / stride);
  const all: DataType = { kind: "list", element: type, count, stride };
  return getValue(new DataView(bytes), 0, all) as ElementOf<Id, Name>[];
}

function elementLayout(id: string, name: string): ElementLayout {
  const layout = own(find(id)?.layout.elements, name);
  if (!layout) throw new Error(`${id} has no buffer ${name} whose elements have a type`);
  return layout as ElementLayout;
}

/** `path` names the value, and is called only if that is wrong. */
function setValue(data: DataView, at: number, type: DataType, value: unknown, path: () => string) {
  if (value === undefined || value === null) throw new Error(`${path()} is missing`);
  if (type.kind === "scalar") {
    setNumber(data, at, type.dtype, value as number | bigint | boolean);
  } else if (type.kind === "list") {
    const items = value as ArrayLike<unknown>;
    if (items.length !== type.count) throw new Error(`${path()} takes ${type.count} values`);
    for (let i = 0; i < type.count; i++) {
      setValue(data, at + i * type.stride, type.element, items[i], () => `${path()}[${i}]`);
    }
  } else {
    for (const { name, offset, type: inner } of type.members) {
      const given = (value as Record<string, unknown>)[name];
      if (given === undefined && isPadding(name)) continue;
      setValue(data, at + offset, inner, given, () => `${path()}.${name}`);
    }
  }
}

function getValue(data: DataView, at: number, type: DataType): unknown {
  if (type.kind === "scalar") {
    const number = getNumber(data, at, type.dtype);
    return type.boolean ? number !== 0 : number;
  }
  if (type.kind === "list") {
    const { element, count, stride } = type;
    return Array.from({ length: count }, (_, i) => getValue(data, at + i * stride, element));
  }
  return Object.fromEntries(
    type.members.map((member) => [member.name, getValue(data, at + member.offset, member.type)]),
  );
}

function getNumber(data: DataView, at: number, dtype: string): number | bigint {
  if (dtype === "f32") return data.getFloat32(at, true);
  if (dtype === "f64") return data.getFloat64(at, true);
  if (dtype === "f16") return fromShortFloat(data.getUint16(at, true), 10);
  if (dtype === "bf16") return fromShortFloat(data.getUint16(at, true), 7);
  if (dtype === "i64") return data.getBigInt64(at, true);
  if (dtype === "u64") return data.getBigUint64(at, true);
  if (dtype === "i32") return data.getInt32(at, true);
  if (dtype === "u32") return data.getUint32(at, true);
  if (dtype === "i16") return data.getInt16(at, true);
  if (dtype === "u16") return data.getUint16(at, true);
  return dtype === "i8" ? data.getInt8(at) : data.getUint8(at);
}

/** The value of a 16-bit float that has this many bits of fraction. */
function fromShortFloat(bits: number, fractionBits: number): number {
  const [one, bias] = [2 ** fractionBits, 2 ** (14 - fractionBits) - 1];
  const sign = bits & 0x8000 ? -1 : 1;
  const [exponent, fraction] = [(bits & 0x7fff) >> fractionBits, (bits % one) / one];
  if (exponent === 2 * bias + 1) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? 1 + fraction : 2 * fraction) * 2 ** (exponent - bias);
}
