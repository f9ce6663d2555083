// The size of the dispatch, for kernels that stride over their work and so take any size.

module grid;

/// How many groups were launched along x. Slang's `WorkgroupCount` has no CUDA form.
public uint group_count()
{
    __target_switch
    {
    case cuda: __intrinsic_asm "gridDim.x";
    default: return WorkgroupCount().x;
    }
}

public uint ceil_div(uint total, uint part)
{
    return (total + part - 1) / part;
}
