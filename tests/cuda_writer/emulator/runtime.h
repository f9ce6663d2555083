// What `runtime.cpp` offers to a kernel.

struct uint3 { unsigned x, y, z; };
extern uint3 threadIdx, blockIdx, blockDim, gridDim;

// What one lane shows to the others of its warp.
struct Offer { unsigned long long wide; unsigned words[6]; };

unsigned emulator_lane();
// Let the block's other threads run.
void emulator_yield();
// Wait until every lane of `mask` has come with that mask, and get each lane's offer.
const Offer* emulator_meet(unsigned mask, Offer offer);
void __syncthreads();
