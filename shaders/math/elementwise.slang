// output[i] = left[i] OP right[i], or OP(left[i]), computed in f32.
//
// Launch any number of groups; one for every THREADS * UNROLL packs is the fastest.

import attributes;
import "../common/grid";
import "../common/packs";

#ifndef THREADS
#define THREADS 256
#endif
// Packs that a thread loads before it uses the first.
#ifndef UNROLL
#define UNROLL 2
#endif

enum Op : uint { Add, Sub, Mul, Div, Sqrt, Exp, Sin, Cos }

ByteAddressBuffer left;
// Not read by the operations from Sqrt on.
ByteAddressBuffer right;
RWByteAddressBuffer output;

#define EACH_LANE(expression)                      \
    [ForceUnroll]                                  \
    for (uint lane = 0; lane < LANES; lane++)      \
    {                                              \
        let x = lane_value(first, lane);           \
        let y = lane_value(second, lane);          \
        values[lane] = expression;                 \
    }

Pack apply(Op op, Pack first, Pack second)
{
    float values[LANES];
    switch (op)
    {
    case Op.Add: EACH_LANE(x + y) break;
    case Op.Sub: EACH_LANE(x - y) break;
    case Op.Mul: EACH_LANE(x * y) break;
    case Op.Div: EACH_LANE(x / y) break;
    case Op.Sqrt: EACH_LANE(sqrt(x)) break;
    case Op.Exp: EACH_LANE(exp(x)) break;
    case Op.Sin: EACH_LANE(sin(x)) break;
    default: EACH_LANE(cos(x)) break;
    }
    return pack_values(values);
}

[kernel_name("elementwise")]
[domain("math")]
[status("stable")]
[cuda_writer("slangkit")]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void elementwise(
    uint3 group: SV_GroupID, uint thread: SV_GroupIndex, uniform uint op, uniform uint len)
{
    let step = THREADS * LANES;
    for (uint base = group.x * UNROLL * step; base < len; base += group_count() * UNROLL * step)
    {
        let first = base + thread * LANES;
        Pack x[UNROLL], y[UNROLL];
        [ForceUnroll]
        for (uint i = 0; i < UNROLL; i++)
        {
            x[i] = read_pack(left, first + i * step, len);
            y[i] = op < uint(Op.Sqrt) ? read_pack(right, first + i * step, len) : Pack(0);
        }
        [ForceUnroll]
        for (uint i = 0; i < UNROLL; i++)
            write_pack(output, first + i * step, len, apply(Op(op), x[i], y[i]));
    }
}
