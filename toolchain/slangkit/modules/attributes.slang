// The attributes that slangkit's registry reads from an entry point.
module attributes;

/// The operation. A kernel's id is `domain.name.variant.dtype`.
[__AttributeUsage(_AttributeTargets.Function)]
public struct kernel_nameAttribute { string value; }

/// The group of operations that it belongs to.
[__AttributeUsage(_AttributeTargets.Function)]
public struct domainAttribute { string value; }

/// Which of the operation's implementations this is.
[__AttributeUsage(_AttributeTargets.Function)]
public struct variantAttribute { string value; }

/// The element type: f16, bf16, f32, f64, or i8 to u64.
[__AttributeUsage(_AttributeTargets.Function)]
public struct dtypeAttribute { string value; }

/// experimental, stable or deprecated.
[__AttributeUsage(_AttributeTargets.Function)]
public struct statusAttribute { string value; }

/// How its operands lie in memory. Free text, kept for queries.
[__AttributeUsage(_AttributeTargets.Function)]
public struct layoutAttribute { string value; }

/// Features, a target, a device and size conditions, with commas: "sm_80, k % 32 == 0".
[__AttributeUsage(_AttributeTargets.Function)]
public struct requiresAttribute { string value; }

/// Kernels of one family compete in `slangkit tune`.
[__AttributeUsage(_AttributeTargets.Function)]
public struct tune_familyAttribute { string value; }

/// CUDA: bytes of `extern __shared__` memory to launch with.
[__AttributeUsage(_AttributeTargets.Function)]
public struct dynamic_shared_bytesAttribute { int value; }

/// CUDA: how many groups along x form a cluster.
[__AttributeUsage(_AttributeTargets.Function)]
public struct cluster_sizeAttribute { int value; }

/// CUDA: the most registers that a thread may be given, as nvcc's `--maxrregcount`.
[__AttributeUsage(_AttributeTargets.Function)]
public struct max_registersAttribute { int value; }

/// CUDA: who writes it. "slangkit" writes it from the SPIR-V, even if the sources have code for CUDA
/// alone. "slang" is Slang's own backend.
[__AttributeUsage(_AttributeTargets.Function)]
public struct cuda_writerAttribute { string value; }
