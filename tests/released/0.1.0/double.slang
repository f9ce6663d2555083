import attributes;

RWByteAddressBuffer heap[];

[status("stable")]
[shader("compute")]
[numthreads(THREADS, 1, 1)]
void twice(uint3 id: SV_DispatchThreadID, uniform uint len, uniform uint x_index, uniform uint y_index)
{
    if (id.x < len)
        heap[y_index].Store<float>(4 * id.x, 2 * heap[x_index].Load<float>(4 * id.x));
}
