struct Params { value: vec3f, count: u32 }

@group(0) @binding(0) var<storage, read_write> values: array<vec3f>;
@group(0) @binding(1) var<uniform> params: Params;

@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x < params.count) { values[id.x] = params.value; }
}
