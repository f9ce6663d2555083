// One step of motes that fall and bounce on the plane y = 0. Each dies at the age of `lifetime`.
//
// Launch one thread for each mote.

import attributes;

struct Mote
{
    float3 position;
    bool alive;
    float3 velocity;
    uint age;
};

static const float3 GRAVITY = float3(0, -9.81, 0);

RWStructuredBuffer<Mote> motes;

[kernel_name("motes")]
[domain("simulation")]
[status("stable")]
[shader("compute")]
[numthreads(64, 1, 1)]
void step_motes(
    uint index: SV_DispatchThreadID, uniform uint count, uniform float dt, uniform uint lifetime)
{
    if (index >= count)
        return;
    Mote mote = motes[index];
    if (!mote.alive)
        return;

    if (mote.position.y < 0)
        mote.velocity.y = abs(mote.velocity.y);
    mote.velocity += GRAVITY * dt;
    mote.position += mote.velocity * dt;
    mote.age++;
    mote.alive = mote.age < lifetime;
    motes[index] = mote;
}
