// One f32 value from each thread of a group, combined in a fixed order.

module tree;

import "../common/packs";

#ifndef THREADS
#define THREADS 256
#endif

public static const uint GROUP_SIZE = THREADS;

public enum Op : uint { Sum, Min, Max, SumOfSquares }

groupshared float values[THREADS];

public float identity(Op op)
{
    return asfloat(op == Op.Min ? 0x7f800000u : op == Op.Max ? 0xff800000u : 0u);
}

/// A NaN on either side gives NaN, as in NumPy.
public float combine(Op op, float a, float b)
{
    if (op == Op.Sum || op == Op.SumOfSquares)
        return a + b;
    let beats = op == Op.Min ? b < a : b > a;
    return is_nan(b) || (beats && !is_nan(a)) ? b : a;
}

/// Every thread calls it, once. THREADS is a power of two.
public float combine_group(Op op, uint thread, float value)
{
    values[thread] = value;
    GroupMemoryBarrierWithGroupSync();
    for (uint width = THREADS / 2; width > 0; width /= 2)
    {
        if (thread < width)
            values[thread] = combine(op, values[thread], values[thread + width]);
        GroupMemoryBarrierWithGroupSync();
    }
    return values[0];
}
