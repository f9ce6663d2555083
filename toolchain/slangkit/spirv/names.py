"""SPIR-V's numbers, by name. Only what compute code can meet is listed.

Each table is written as runs: a number, then the names that count up from it.
"""

from __future__ import annotations


def _runs(text: str) -> dict[int, str]:
    table, number = {}, 0
    for word in text.split():
        if word.isdigit():
            number = int(word)
        else:
            table[number] = word
            number += 1
    return table


# A name marked `-` has no result, one marked `=` a result but no type; the rest have both.
_OPCODES = _runs("""
    0 -Nop Undef -SourceContinued -Source -SourceExtension -Name -MemberName =String -Line
    10 -Extension =ExtInstImport ExtInst 14 -MemoryModel -EntryPoint -ExecutionMode -Capability
    19 =TypeVoid =TypeBool =TypeInt =TypeFloat =TypeVector =TypeMatrix =TypeImage =TypeSampler
    =TypeSampledImage =TypeArray =TypeRuntimeArray =TypeStruct =TypeOpaque =TypePointer
    =TypeFunction 39 -TypeForwardPointer
    41 ConstantTrue ConstantFalse Constant ConstantComposite ConstantSampler ConstantNull
    48 SpecConstantTrue SpecConstantFalse SpecConstant SpecConstantComposite SpecConstantOp
    54 Function FunctionParameter -FunctionEnd FunctionCall
    59 Variable ImageTexelPointer Load -Store -CopyMemory -CopyMemorySized AccessChain
    InBoundsAccessChain PtrAccessChain ArrayLength 70 InBoundsPtrAccessChain -Decorate
    -MemberDecorate
    77 VectorExtractDynamic VectorInsertDynamic VectorShuffle CompositeConstruct CompositeExtract
    CompositeInsert CopyObject Transpose
    86 SampledImage ImageSampleImplicitLod ImageSampleExplicitLod ImageSampleDrefImplicitLod
    ImageSampleDrefExplicitLod 95 ImageFetch ImageGather ImageDrefGather ImageRead -ImageWrite
    Image 103 ImageQuerySizeLod ImageQuerySize ImageQueryLod ImageQueryLevels ImageQuerySamples
    109 ConvertFToU ConvertFToS ConvertSToF ConvertUToF UConvert SConvert FConvert QuantizeToF16
    ConvertPtrToU 120 ConvertUToPtr 124 Bitcast
    126 SNegate FNegate IAdd FAdd ISub FSub IMul FMul UDiv SDiv FDiv UMod SRem SMod FRem FMod
    VectorTimesScalar MatrixTimesScalar VectorTimesMatrix MatrixTimesVector MatrixTimesMatrix
    OuterProduct Dot IAddCarry ISubBorrow UMulExtended SMulExtended
    154 Any All IsNan IsInf IsFinite
    164 LogicalEqual LogicalNotEqual LogicalOr LogicalAnd LogicalNot Select IEqual INotEqual
    UGreaterThan SGreaterThan UGreaterThanEqual SGreaterThanEqual ULessThan SLessThan
    ULessThanEqual SLessThanEqual FOrdEqual FUnordEqual FOrdNotEqual FUnordNotEqual FOrdLessThan
    FUnordLessThan FOrdGreaterThan FUnordGreaterThan FOrdLessThanEqual FUnordLessThanEqual
    FOrdGreaterThanEqual FUnordGreaterThanEqual
    194 ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseXor BitwiseAnd Not
    BitFieldInsert BitFieldSExtract BitFieldUExtract BitReverse BitCount 207 DPdx DPdy Fwidth
    224 -ControlBarrier -MemoryBarrier
    227 AtomicLoad -AtomicStore AtomicExchange AtomicCompareExchange AtomicCompareExchangeWeak
    AtomicIIncrement AtomicIDecrement AtomicIAdd AtomicISub AtomicSMin AtomicUMin AtomicSMax
    AtomicUMax AtomicAnd AtomicOr AtomicXor
    245 Phi -LoopMerge -SelectionMerge =Label -Branch -BranchConditional -Switch -Kill -Return
    -ReturnValue -Unreachable 317 -NoLine 330 -ModuleProcessed -ExecutionModeId -DecorateId
    GroupNonUniformElect GroupNonUniformAll GroupNonUniformAny GroupNonUniformAllEqual
    GroupNonUniformBroadcast GroupNonUniformBroadcastFirst GroupNonUniformBallot
    GroupNonUniformInverseBallot GroupNonUniformBallotBitExtract GroupNonUniformBallotBitCount
    GroupNonUniformBallotFindLSB GroupNonUniformBallotFindMSB GroupNonUniformShuffle
    GroupNonUniformShuffleXor GroupNonUniformShuffleUp GroupNonUniformShuffleDown
    GroupNonUniformIAdd GroupNonUniformFAdd GroupNonUniformIMul GroupNonUniformFMul
    GroupNonUniformSMin GroupNonUniformUMin GroupNonUniformFMin GroupNonUniformSMax
    GroupNonUniformUMax GroupNonUniformFMax GroupNonUniformBitwiseAnd GroupNonUniformBitwiseOr
    GroupNonUniformBitwiseXor GroupNonUniformLogicalAnd GroupNonUniformLogicalOr
    GroupNonUniformLogicalXor GroupNonUniformQuadBroadcast GroupNonUniformQuadSwap
    400 CopyLogical PtrEqual PtrNotEqual PtrDiff 4416 -TerminateInvocation
    4431 GroupNonUniformRotateKHR 4433 ExtInstWithForwardRefsKHR
    4450 SDot UDot SUDot SDotAccSat UDotAccSat SUDotAccSat =TypeCooperativeMatrixKHR
    CooperativeMatrixLoadKHR -CooperativeMatrixStoreKHR CooperativeMatrixMulAddKHR
    CooperativeMatrixLengthKHR ConstantCompositeReplicateEXT SpecConstantCompositeReplicateEXT
    CompositeConstructReplicateEXT 4472 =TypeRayQueryKHR 5056 ReadClockKHR
    5110 GroupNonUniformQuadAllKHR GroupNonUniformQuadAnyKHR
    5366 CooperativeMatrixReduceNV 5369 CooperativeMatrixPerElementOpNV
    5288 =TypeCooperativeVectorNV CooperativeVectorMatrixMulNV 5296 GroupNonUniformPartitionNV
    5341 =TypeAccelerationStructureKHR 5370 =TypeTensorLayoutNV =TypeTensorViewNV
    5614 AtomicFMinEXT AtomicFMaxEXT 5632 -DecorateString -MemberDecorateString 6035 AtomicFAddEXT
""")

#: Number to (name without "Op", has a result type, has a result id).
OPCODES = {
    number: (name.lstrip("-="), name[0] not in "-=", name[0] != "-")
    for number, name in _OPCODES.items()
}

#: The execution modes that give a workgroup's size: as numbers, and as constants' ids.
LOCAL_SIZE, LOCAL_SIZE_ID = 17, 38

STORAGE_CLASSES = _runs("""
    0 UniformConstant Input Uniform Output Workgroup CrossWorkgroup Private Function Generic
    PushConstant AtomicCounter Image StorageBuffer 5349 PhysicalStorageBuffer
""")

DECORATIONS = _runs("""
    0 RelaxedPrecision SpecId Block BufferBlock RowMajor ColMajor ArrayStride MatrixStride
    11 BuiltIn 19 Restrict Aliased Volatile Constant Coherent NonWritable NonReadable
    30 Location 33 Binding DescriptorSet Offset 42 NoContraction 5300 NonUniform
""")

BUILT_INS = _runs("""
    24 NumWorkgroups WorkgroupSize WorkgroupId LocalInvocationId GlobalInvocationId
    LocalInvocationIndex 36 SubgroupSize 38 NumSubgroups 40 SubgroupId SubgroupLocalInvocationId
    4416 SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask
""")

CAPABILITIES = _runs("""
    0 Matrix Shader 9 Float16 Float64 Int64 Int64Atomics 22 Int16 39 Int8
    61 GroupNonUniform GroupNonUniformVote GroupNonUniformArithmetic GroupNonUniformBallot
    GroupNonUniformShuffle GroupNonUniformShuffleRelative GroupNonUniformClustered
    GroupNonUniformQuad 4433 StorageBuffer16BitAccess UniformAndStorageBuffer16BitAccess
    StoragePushConstant16 4441 VariablePointersStorageBuffer VariablePointers
    4448 StorageBuffer8BitAccess UniformAndStorageBuffer8BitAccess StoragePushConstant8
    5116 BFloat16TypeKHR BFloat16DotProductKHR BFloat16CooperativeMatrixKHR
    5301 ShaderNonUniform RuntimeDescriptorArray 5345 VulkanMemoryModel
    5347 PhysicalStorageBufferAddresses 5394 CooperativeVectorNV
    5612 AtomicFloat32MinMaxEXT AtomicFloat64MinMaxEXT 6019 DotProduct 6022 CooperativeMatrixKHR
    6033 AtomicFloat32AddEXT AtomicFloat64AddEXT 6095 AtomicFloat16AddEXT
""")

GLSL_STD_450 = _runs("""
    1 Round RoundEven Trunc FAbs SAbs FSign SSign Floor Ceil Fract Radians Degrees Sin Cos Tan
    Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Atan2 Pow Exp Log Exp2 Log2 Sqrt InverseSqrt
    Determinant MatrixInverse Modf ModfStruct FMin UMin SMin FMax UMax SMax FClamp UClamp SClamp
    FMix IMix Step SmoothStep Fma Frexp FrexpStruct Ldexp PackSnorm4x8 PackUnorm4x8 PackSnorm2x16
    PackUnorm2x16 PackHalf2x16 PackDouble2x32 UnpackSnorm2x16 UnpackUnorm2x16 UnpackHalf2x16
    UnpackSnorm4x8 UnpackUnorm4x8 UnpackDouble2x32 Length Distance Cross Normalize FaceForward
    Reflect Refract FindILsb FindSMsb FindUMsb InterpolateAtCentroid InterpolateAtSample
    InterpolateAtOffset NMin NMax NClamp
""")
