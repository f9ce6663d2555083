/* Written by `slangkit build --emit c`. Compile kernels.c, as C11 or C++11, and link it. */
#ifndef SLANGKIT_KERNELS_H
#define SLANGKIT_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define SLANGKIT_ASSERT(condition) static_assert(condition, #condition)
extern "C" {
#else
#define SLANGKIT_ASSERT(condition) _Static_assert(condition, #condition)
#endif

/* A place or a count that does not apply is SLANGKIT_NONE. */
#define SLANGKIT_NONE (-1)

/* An attribute or a parameter. A value that is not text is given as JSON. */
typedef struct slangkit_pair {
    const char *name, *value;
} slangkit_pair;

/* Vulkan and WebGPU place things by `set` and `binding`; CUDA by `offset` and `argument`. */
typedef struct slangkit_binding {
    const char *name;
    const char *kind; /* "buffer", "heap", "texture", "sampler" or "other" */
    bool writable, used;
    int64_t count;  /* an array's length; 0 if it has no bound */
    int64_t stride; /* of a structured buffer's elements */
    int64_t set, binding, offset, argument;
    int64_t arena_row, arena_slots; /* lowered WGSL: its rows in the arena's table */
    const char *block;              /* CUDA: the block that `offset` counts from, or "" */
} slangkit_binding;

/* Constants that are uploaded together. */
typedef struct slangkit_block {
    const char *name;
    const char *kind; /* "push", "uniform", or CUDA's "inline" */
    uint32_t size;
    int64_t set, binding, offset, argument;
} slangkit_block;

typedef struct slangkit_specialization {
    const char *name, *dtype;
    int64_t id, offset;
    uint64_t default_bits; /* the default's bytes, from the low end */
} slangkit_specialization;

/* Lowered WGSL: one storage buffer holds many, and a uniform table says where each lies. */
typedef struct slangkit_arena {
    uint32_t version, set, binding, table_binding, rows;
} slangkit_arena;

typedef struct slangkit_artifact {
    const char *entry, *stage;
    uint32_t workgroup_size[3];
    uint32_t shared_bytes;
    int64_t parameter_bytes; /* CUDA: the size of SLANG_globalParams */
    const char *target, *sha256;
    const void *code; /* SPIR-V as uint32_t words; any other target as text that ends in 0 */
    size_t code_size; /* in bytes, less that 0 */
    const char *const *features;
    size_t feature_count;
    const slangkit_binding *bindings;
    size_t binding_count;
    const slangkit_block *blocks;
    size_t block_count;
    const slangkit_specialization *specializations;
    size_t specialization_count;
    const slangkit_arena *arena; /* NULL if it has none */
} slangkit_artifact;

typedef struct slangkit_dimension {
    const char *name;
    uint64_t size;
} slangkit_dimension;

/* Tuning found a kernel the fastest of its family, on this adapter and at this shape. */
typedef struct slangkit_win {
    const char *family, *device, *adapter;
    const slangkit_dimension *shape;
    size_t shape_count;
} slangkit_win;

typedef struct slangkit_kernel {
    const char *id, *name, *domain, *variant, *dtype, *status;
    const slangkit_pair *attributes;
    size_t attribute_count;
    const slangkit_pair *parameters;
    size_t parameter_count;
    const slangkit_artifact *artifacts;
    size_t artifact_count;
    const slangkit_win *wins;
    size_t win_count;
} slangkit_kernel;

/* Every kernel, in the order of their ids. */
extern const slangkit_kernel *const slangkit_kernels;
extern const size_t slangkit_kernel_count;

/* NULL if there is no such kernel. */
const slangkit_kernel *slangkit_find(const char *id);

/* NULL if `kernel` is, or if it was not built for `target` ("spirv", "wgsl", "cuda", ...). */
const slangkit_artifact *slangkit_artifact_for(const slangkit_kernel *kernel, const char *target);

/* The family's winner at the tuned shape nearest to `shape`, by the ratios of their sizes; NULL if
 * there is none. A `device` or `adapter` of NULL stands for any. */
const slangkit_kernel *slangkit_best(const char *family, const char *device, const char *adapter,
                                     const slangkit_dimension *shape, size_t shape_count);

#ifdef __cplusplus
}
#endif

typedef struct slangkit_default_fill_generic_f32_wgsl_params {
    float value[3];
    uint32_t count;
} slangkit_default_fill_generic_f32_wgsl_params;
SLANGKIT_ASSERT(sizeof(slangkit_default_fill_generic_f32_wgsl_params) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_fill_generic_f32_wgsl_params, value) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_fill_generic_f32_wgsl_params, count) == 12);

typedef struct slangkit_default_picture_generic_f32_spirv_globalParams {
    uint32_t other[2];
    uint8_t _padding8[8];
} slangkit_default_picture_generic_f32_spirv_globalParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_picture_generic_f32_spirv_globalParams) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_picture_generic_f32_spirv_globalParams, other) == 0);

typedef struct slangkit_default_scene_generic_f32_spirv_scene_lamps {
    float colour[3];
    float power;
} slangkit_default_scene_generic_f32_spirv_scene_lamps;
SLANGKIT_ASSERT(sizeof(slangkit_default_scene_generic_f32_spirv_scene_lamps) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene_lamps, colour) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene_lamps, power) == 12);

typedef struct slangkit_default_scene_generic_f32_spirv_scene {
    float camera_view[2][4];
    float camera_back[2][4];
    uint32_t camera_on;
    uint8_t _padding68[12];
    slangkit_default_scene_generic_f32_spirv_scene_lamps lamps[3];
    float one_colour_0[3];
    float one_power_0;
    float gains[2][4];
} slangkit_default_scene_generic_f32_spirv_scene;
SLANGKIT_ASSERT(sizeof(slangkit_default_scene_generic_f32_spirv_scene) == 176);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, camera_view) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, camera_back) == 32);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, camera_on) == 64);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, lamps) == 80);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, one_colour_0) == 128);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, one_power_0) == 140);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_scene, gains) == 144);

typedef struct slangkit_default_scene_generic_f32_spirv_globalParams {
    float time;
    uint8_t _padding4[12];
} slangkit_default_scene_generic_f32_spirv_globalParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_scene_generic_f32_spirv_globalParams) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_spirv_globalParams, time) == 0);

typedef struct slangkit_default_scene_generic_f32_wgsl_scene_lamps {
    float colour[3];
    float power;
} slangkit_default_scene_generic_f32_wgsl_scene_lamps;
SLANGKIT_ASSERT(sizeof(slangkit_default_scene_generic_f32_wgsl_scene_lamps) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene_lamps, colour) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene_lamps, power) == 12);

typedef struct slangkit_default_scene_generic_f32_wgsl_scene {
    float camera_view[2][4];
    float camera_back[2][4];
    uint32_t camera_on;
    uint8_t _padding68[12];
    slangkit_default_scene_generic_f32_wgsl_scene_lamps lamps[3];
    float one_colour_0[3];
    float one_power_0;
    float gains[2][4];
} slangkit_default_scene_generic_f32_wgsl_scene;
SLANGKIT_ASSERT(sizeof(slangkit_default_scene_generic_f32_wgsl_scene) == 176);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, camera_view) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, camera_back) == 32);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, camera_on) == 64);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, lamps) == 80);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, one_colour_0) == 128);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, one_power_0) == 140);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_scene, gains) == 144);

typedef struct slangkit_default_scene_generic_f32_wgsl_globalParams {
    float time;
    uint8_t _padding4[12];
} slangkit_default_scene_generic_f32_wgsl_globalParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_scene_generic_f32_wgsl_globalParams) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_scene_generic_f32_wgsl_globalParams, time) == 0);

typedef struct slangkit_default_twice_plain_THREADS64_f32_spirv_entryPointParams {
    uint32_t len;
    uint32_t x_index;
    uint32_t y_index;
} slangkit_default_twice_plain_THREADS64_f32_spirv_entryPointParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_twice_plain_THREADS64_f32_spirv_entryPointParams) == 12);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_THREADS64_f32_spirv_entryPointParams, len) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_THREADS64_f32_spirv_entryPointParams, x_index) == 4);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_THREADS64_f32_spirv_entryPointParams, y_index) == 8);

typedef struct slangkit_default_twice_plain_THREADS64_f32_wgsl_entryPointParams {
    uint32_t len;
    uint32_t x_index;
    uint32_t y_index;
    uint8_t _padding12[4];
} slangkit_default_twice_plain_THREADS64_f32_wgsl_entryPointParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_twice_plain_THREADS64_f32_wgsl_entryPointParams) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_THREADS64_f32_wgsl_entryPointParams, len) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_THREADS64_f32_wgsl_entryPointParams, x_index) == 4);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_THREADS64_f32_wgsl_entryPointParams, y_index) == 8);

typedef struct slangkit_default_twice_plain_f32_spirv_entryPointParams {
    uint32_t len;
    uint32_t x_index;
    uint32_t y_index;
} slangkit_default_twice_plain_f32_spirv_entryPointParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_twice_plain_f32_spirv_entryPointParams) == 12);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_f32_spirv_entryPointParams, len) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_f32_spirv_entryPointParams, x_index) == 4);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_f32_spirv_entryPointParams, y_index) == 8);

typedef struct slangkit_default_twice_plain_f32_wgsl_entryPointParams {
    uint32_t len;
    uint32_t x_index;
    uint32_t y_index;
    uint8_t _padding12[4];
} slangkit_default_twice_plain_f32_wgsl_entryPointParams;
SLANGKIT_ASSERT(sizeof(slangkit_default_twice_plain_f32_wgsl_entryPointParams) == 16);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_f32_wgsl_entryPointParams, len) == 0);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_f32_wgsl_entryPointParams, x_index) == 4);
SLANGKIT_ASSERT(offsetof(slangkit_default_twice_plain_f32_wgsl_entryPointParams, y_index) == 8);

#endif
