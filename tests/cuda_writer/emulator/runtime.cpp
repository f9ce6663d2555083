// Runs a grid on one CPU thread: a block at a time, and each of its threads as a fiber.
//
// A fiber runs until it must wait, so the lanes of a warp are never in step unless the code makes
// them so. A wait that nothing can end, as for a lane that has exited, stops the launch.

#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "runtime.h"

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

const unsigned MOST_THREADS = 1024, STACK_BYTES = 1 << 20, MEETINGS = 128;
enum State { READY, AT_BARRIER, IN_WARP, DONE };

struct Fiber {
    jmp_buf place;
    bool is_made;
    State state;
    unsigned mask;
    Offer offer;
    const Offer* received;
};

Fiber fibers[MOST_THREADS];
// What the lanes of a warp brought. Each is read within one round, long before it is used again.
Offer meetings[MOST_THREADS / 32][MEETINGS][32];
unsigned held[MOST_THREADS / 32];
jmp_buf scheduler;
unsigned current;
void (*kernel)(void**);
void** arguments;

void wait(State state)
{
    fibers[current].state = state;
    if (!_setjmp(fibers[current].place)) _longjmp(scheduler, 1);
}

void live()
{
    for (;;) {
        kernel(arguments);
        wait(DONE);
    }
}

void resume(unsigned thread)
{
    current = thread;
    threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
    if (_setjmp(scheduler)) return;
    if (fibers[thread].is_made) _longjmp(fibers[thread].place, 1);
    fibers[thread].is_made = true;
    static void* stacks[MOST_THREADS];
    if (!stacks[thread])
        stacks[thread] = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {stacks[thread], 0, STACK_BYTES};
    makecontext(&start, live, 0);
    setcontext(&start);
}

bool run_block(unsigned threads)
{
    for (unsigned thread = 0; thread < MOST_THREADS; thread++)
        fibers[thread].state = thread < threads ? READY : DONE;
    for (;;) {
        unsigned counts[4] = {};
        for (unsigned thread = 0; thread < threads; thread++)
            if (fibers[thread].state == READY) resume(thread);
        for (unsigned thread = 0; thread < threads; thread++) counts[fibers[thread].state]++;
        if (counts[READY]) continue;
        if (counts[IN_WARP] || !counts[AT_BARRIER]) return !counts[IN_WARP];
        for (unsigned thread = 0; thread < threads; thread++)
            if (fibers[thread].state == AT_BARRIER) fibers[thread].state = READY;
    }
}

}

unsigned emulator_lane() { return current % 32; }
void emulator_yield() { wait(READY); }
void __syncthreads() { wait(AT_BARRIER); }

const Offer* emulator_meet(unsigned mask, Offer offer)
{
    Fiber &own = fibers[current], *warp = fibers + current / 32 * 32;
    own.mask = mask, own.offer = offer, own.state = IN_WARP;
    bool is_last = mask >> current % 32 & 1;
    for (int lane = 31; lane >= 0 && is_last; lane--)
        is_last = !(mask >> lane & 1) || (warp[lane].state == IN_WARP && warp[lane].mask == mask);
    if (is_last) {
        Offer* meeting = meetings[current / 32][held[current / 32]++ % MEETINGS];
        memset(meeting, 0xCD, 32 * sizeof(Offer));
        for (unsigned lane = 0; lane < 32; lane++)
            if (mask >> lane & 1)
                meeting[lane] = warp[lane].offer, warp[lane].received = meeting, warp[lane].state = READY;
    }
    wait(own.state);
    return own.received;
}

// Gives false if a warp operation waits for a lane that never comes.
extern "C" bool launch(void (*entry)(void**), void** given, const uint3* grid, const uint3* block)
{
    kernel = entry, arguments = given, gridDim = *grid, blockDim = *block;
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
        for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
            for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++)
                if (!run_block(blockDim.x * blockDim.y * blockDim.z)) {
                    for (Fiber& fiber : fibers) fiber.is_made = false;
                    return false;
                }
    return true;
}
