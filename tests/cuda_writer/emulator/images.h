// Texture and surface objects for a host's compiler, as CUDA's programming guide describes them.
// Cubes and gradients are left to a GPU.

#include "cuda.h"

struct EmulatedImage {
    // Its texels as they are stored, and each as the four words that a texture gives.
    char* bytes;
    uint4* words;
    int size[3], layers, levels, channels, bits, encoding, is_linear, address;

    int length(int axis, int level) const { return max(size[axis] >> level, 1); }
    int texel_bytes() const { return channels * bits / 8; }

    // Where a texel lies among all, or -1 if there is none.
    int index(int x, int y, int z, int layer, int level) const
    {
        int start = 0, width = length(0, level), height = length(1, level), depth = length(2, level);
        for (int before = 0; before < level; before++)
            start += layers * length(0, before) * length(1, before) * length(2, before);
        bool is_inside = unsigned(x) < width && unsigned(y) < height && unsigned(z) < depth
            && unsigned(layer) < layers && unsigned(level) < levels;
        return is_inside ? start + ((layer * depth + z) * height + y) * width + x : -1;
    }

    uint4 fetch(int x, int y, int z, int layer, int level) const
    {
        int at = index(x, y, z, layer, level);
        return at < 0 ? uint4{} : words[at];
    }

    int wrapped(int at, int count) const
    {
        if (address == 0) return min(max(at, 0), count - 1);
        int period = count * address, within = (at % period + period) % period;
        return within < count ? within : period - 1 - within;
    }

    uint4 sample(float u, float v, float w, int layer, float detail) const
    {
        layer = min(layer, layers - 1), detail = fminf(fmaxf(detail, 0), levels - 1);
        float place[] = {u, v, w}, total[4] = {};
        // Four bits choose a neighbour: on each axis, and among the levels.
        for (int corner = 0; corner < 16; corner++) {
            int level = is_linear ? min(int(detail) + corner / 8, levels - 1) : int(detail + 0.5f), at[3];
            float weight = corner / 8 ? detail - int(detail) : 1 - (detail - int(detail));
            for (int axis = 0; axis < 3; axis++) {
                float x = place[axis] * length(axis, level) - (is_linear ? 0.5f : 0), part = x - floorf(x);
                at[axis] = wrapped(int(floorf(x)) + (corner >> axis & 1), length(axis, level));
                weight *= corner >> axis & 1 ? part : 1 - part;
            }
            uint4 texel = fetch(at[0], at[1], at[2], layer, level);
            if (!is_linear) return texel;
            for (int i = 0; i < 4; i++) total[i] += weight * ((float*)&texel)[i];
        }
        return *(uint4*)total;
    }

    template<typename T> T* stored(int across, int y, int z, int layer) const
    {
        if (sizeof(T) != texel_bytes() || across % texel_bytes()) __builtin_trap();
        int at = index(across / texel_bytes(), y, z, layer, 0);
        static T nowhere;
        return at < 0 ? &(nowhere = T{}) : (T*)bytes + at;
    }

    // sust.p: the surface's own format decides what is stored.
    void convert(int x, int y, int z, uint4 texel) const
    {
        int at = index(x, y, z, 0, 0);
        for (int i = 0; i < channels && at >= 0; i++) {
            unsigned word = (&texel.x)[i];
            float value = __builtin_bit_cast(float, word);
            if (encoding == 0 && bits == 16) word = sk_narrow_f32(value);
            if (encoding == 3) word = rintf(fminf(fmaxf(value, 0), 1) * ((1 << bits) - 1));
            if (encoding == 4) word = int(rintf(fminf(fmaxf(value, -1), 1) * ((1 << (bits - 1)) - 1)));
            __builtin_memcpy(bytes + at * texel_bytes() + i * bits / 8, &word, bits / 8);
        }
    }
};

enum { cudaBoundaryModeZero };
#define IMAGE ((const EmulatedImage*)object)
#define LIST(...) __VA_ARGS__
#define GEOMETRY(Name, name, floats, ints, x, y, z, layer) \
    template<typename T> T tex##Name##Lod(emulator_u64 object, LIST floats, float level) \
    { return __builtin_bit_cast(T, IMAGE->sample(x, y, z, layer, level)); } \
    inline uint4 sk_fetch_##name(emulator_u64 object, LIST ints, int level) \
    { return IMAGE->fetch(x, y, z, layer, level); } \
    template<typename T> T surf##Name##read(emulator_u64 object, LIST ints, int) \
    { return *IMAGE->stored<T>(x, y, z, layer); } \
    template<typename T> void surf##Name##write(T texel, emulator_u64 object, LIST ints, int) \
    { *IMAGE->stored<T>(x, y, z, layer) = texel; } \
    inline void sk_store_##name(emulator_u64 object, LIST ints, uint4 texel) { IMAGE->convert(x, y, z, texel); }
GEOMETRY(1D, 1d, (float x), (int x), x, 0, 0, 0)
GEOMETRY(2D, 2d, (float x, float y), (int x, int y), x, y, 0, 0)
GEOMETRY(3D, 3d, (float x, float y, float z), (int x, int y, int z), x, y, z, 0)
GEOMETRY(1DLayered, 1d_layered, (float x, int layer), (int x, int layer), x, 0, 0, layer)
GEOMETRY(2DLayered, 2d_layered, (float x, float y, int layer), (int x, int y, int layer), x, y, 0, layer)
template<int AXIS> unsigned sk_texture_size(emulator_u64 object) { return IMAGE->size[AXIS]; }
template<int AXIS> unsigned sk_surface_size(emulator_u64 object) { return sk_texture_size<AXIS>(object); }
#undef IMAGE
#undef LIST
