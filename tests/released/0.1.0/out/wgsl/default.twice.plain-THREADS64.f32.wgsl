struct EntryPointParams {
    len: u32,
    x_index: u32,
    y_index: u32,
}

@group(0) @binding(1) var<uniform> entryPointParams: EntryPointParams;
@group(0) @binding(0) var<storage, read_write> arena: array<f32>;
@group(0) @binding(2) var<uniform> arena_table: array<vec4<u32>, 1024>;

@compute @workgroup_size(64, 1, 1)
fn main(@builtin(global_invocation_id) global_invocation_id: vec3<u32>) {
    let x_base = arena_table[entryPointParams.x_index].x / 4u;
    let y_base = arena_table[entryPointParams.y_index].x / 4u;
    if global_invocation_id.x < entryPointParams.len {
        arena[y_base + 4u * global_invocation_id.x / 4u] = 2.0f * arena[x_base + 4u * global_invocation_id.x / 4u];
    }
}
