// The 16-bit ceiling: a group has four patches, each of eight 16 x 16 x 16 products a round.

using namespace linalg;

typealias MatrixA = CoopMat<half, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixA>;
typealias MatrixB = CoopMat<half, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixB>;
typealias Total = CoopMat<float, MemoryScope.Subgroup, 16, 16, CoopMatMatrixUse.MatrixAccumulator>;
static const CoopMatMatrixLayout ROWS = CoopMatMatrixLayout.RowMajor;

StructuredBuffer<half> input;
RWStructuredBuffer<float> output;

[shader("compute")]
[numthreads(128, 1, 1)]
void matrices(uint3 group: SV_GroupID, uint thread: SV_GroupIndex, uniform uint rounds)
{
    let a = MatrixA.Load<ROWS>(input, 0, 16);
    let b = MatrixB.Load<ROWS>(input, 256, 16);
    for (uint patch = thread / WaveGetLaneCount(); patch < 4; patch += 128 / WaveGetLaneCount())
    {
        Total totals[8];
        [ForceUnroll]
        for (uint i = 0; i < 8; i++)
            totals[i] = Total(float(i));
        for (uint round = 0; round < rounds; round++)
        {
            [ForceUnroll]
            for (uint i = 0; i < 8; i++)
                totals[i] = coopMatMulAdd<float, false>(a, b, totals[i]);
        }
        [ForceUnroll]
        for (uint i = 0; i < 8; i++)
            totals[i].Store<ROWS>(output, ((group.x * 4 + patch) * 8 + i) * 256, 16);
    }
}
