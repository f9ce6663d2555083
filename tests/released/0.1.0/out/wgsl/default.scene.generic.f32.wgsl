struct GlobalParams {
    time: f32,
}

@id(3) override steps: i32 = 4i;
@group(0) @binding(1) var<uniform> scene: array<vec4<u32>, 11>;
@group(0) @binding(0) var<uniform> globalParams: GlobalParams;
@group(0) @binding(2) var<storage, read> more: array<f32>;
@group(0) @binding(3) var<storage, read_write> result: array<f32>;

@compute @workgroup_size(4, 2, 1)
fn main(@builtin(local_invocation_index) local_invocation_index: u32) {
    let v = local_invocation_index * 4u;
    let v1 = bitcast<f32>(scene[local_invocation_index + 5u].w) + vec3<f32>(more[v], more[v + 1u], more[v + 2u]).y;
    var v2 = steps;
    result[local_invocation_index] = v1 + globalParams.time * f32(v2);
}
