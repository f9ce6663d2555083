/* Runs drift.slang on Vulkan. Every set, binding, descriptor type and offset is from kernels.h. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "gpu.h"
#include "kernels.h"

typedef slangkit_default_drift_generic_f32_spirv_motes_element Mote;
typedef slangkit_default_drift_generic_f32_spirv_wind Wind;
typedef slangkit_default_drift_generic_f32_spirv_entryPointParams Push;

enum { MOST = 16, MOTES = 3, SIDE = 2 };

/* A descriptor that the kernel uses. */
typedef struct Slot {
    const char *name;
    uint32_t set;
    VkDescriptorSetLayoutBinding layout;
} Slot;

static VkDevice device;
static Slot slots[MOST];
static uint32_t slot_count, set_count;
static VkDescriptorSet sets[MOST];

static void add_slot(const char *name, int64_t set, int64_t binding, int64_t type, int64_t count)
{
    assert(slot_count < MOST && set < MOST);
    slots[slot_count++] = (Slot){name, set, {binding, type, count, VK_SHADER_STAGE_COMPUTE_BIT}};
    if (set >= set_count)
        set_count = set + 1;
}

/* Makes the layout of one set, and that set. */
static VkDescriptorSetLayout make_set(uint32_t set)
{
    VkDescriptorSetLayoutBinding bindings[MOST];
    VkDescriptorPoolSize sizes[MOST];
    uint32_t count = 0;
    for (const Slot *slot = slots; slot < slots + slot_count; slot++)
        if (slot->set == set) {
            sizes[count].type = slot->layout.descriptorType;
            sizes[count].descriptorCount = slot->layout.descriptorCount;
            bindings[count++] = slot->layout;
        }
    VkDescriptorSetLayout layout;
    VkDescriptorSetLayoutCreateInfo about = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = count,
        .pBindings = bindings};
    gpu_check(vkCreateDescriptorSetLayout(device, &about, NULL, &layout));

    VkDescriptorPool pool;
    VkDescriptorPoolCreateInfo room = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = count,
        .pPoolSizes = sizes};
    gpu_check(vkCreateDescriptorPool(device, &room, NULL, &pool));
    VkDescriptorSetAllocateInfo wanted = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, .descriptorPool = pool,
        .descriptorSetCount = 1, .pSetLayouts = &layout};
    gpu_check(vkAllocateDescriptorSets(device, &wanted, &sets[set]));
    return layout;
}

static VkPipelineLayout make_layout(const slangkit_artifact *spirv)
{
    VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 0};
    for (size_t i = 0; i < spirv->binding_count; i++) {
        const slangkit_binding *one = &spirv->bindings[i];
        int64_t count = one->count == SLANGKIT_NONE ? 1 : one->count;
        if (one->used)
            add_slot(one->name, one->set, one->binding, one->descriptor_type, count);
    }
    for (size_t i = 0; i < spirv->block_count; i++) {
        const slangkit_block *one = &spirv->blocks[i];
        if (strcmp(one->kind, "push") == 0)
            push.size = one->size;
        else
            add_slot(one->name, one->set, one->binding, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1);
    }
    VkDescriptorSetLayout layouts[MOST];
    for (uint32_t set = 0; set < set_count; set++)
        layouts[set] = make_set(set);
    VkPipelineLayout layout;
    VkPipelineLayoutCreateInfo about = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = set_count,
        .pSetLayouts = layouts, .pushConstantRangeCount = push.size > 0,
        .pPushConstantRanges = &push};
    gpu_check(vkCreatePipelineLayout(device, &about, NULL, &layout));
    return layout;
}

static VkPipeline make_pipeline(const slangkit_artifact *spirv, VkPipelineLayout layout)
{
    VkShaderModule module;
    VkShaderModuleCreateInfo code = {
        VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = spirv->code_size,
        .pCode = spirv->code};
    gpu_check(vkCreateShaderModule(device, &code, NULL, &module));
    VkPipeline pipeline;
    VkComputePipelineCreateInfo about = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .module = module, .pName = spirv->entry}};
    gpu_check(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &about, NULL, &pipeline));
    return pipeline;
}

/* Vulkan takes whichever of the three the descriptor's type calls for. */
static void bind(const char *name, VkBuffer buffer, VkImageView view, VkSampler sampler)
{
    const Slot *slot = slots;
    while (strcmp(slot->name, name) != 0)
        assert(++slot < slots + slot_count);
    VkWriteDescriptorSet write = {
        VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = sets[slot->set],
        .dstBinding = slot->layout.binding, .descriptorCount = 1,
        .descriptorType = slot->layout.descriptorType,
        .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, VK_WHOLE_SIZE},
        .pImageInfo = &(VkDescriptorImageInfo){sampler, view, VK_IMAGE_LAYOUT_GENERAL}};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
}

/* An image that suits the binding of that name, with bytes that count up from `first`. */
static GpuImage image_for(const slangkit_artifact *spirv, const char *name, uint8_t first)
{
    const slangkit_binding *binding = spirv->bindings;
    while (strcmp(binding->name, name) != 0)
        assert(++binding < spirv->bindings + spirv->binding_count);
    const slangkit_image *wanted = binding->image;
    assert(strcmp(wanted->dimension, "2d") == 0 && !wanted->arrayed);
    assert(!*wanted->format || strcmp(wanted->format, "rgba8unorm") == 0);
    GpuImage image = gpu_image(VK_FORMAT_R8G8B8A8_UNORM, SIDE);
    for (int i = 0; i < 4 * SIDE * SIDE; i++)
        ((uint8_t *)image.texels.data)[i] = first + i;
    return image;
}

static void print(const Mote *motes, const uint8_t *texels)
{
    for (const Mote *m = motes; m < motes + MOTES; m++)
        printf("%g %g %g %g %u %u %g %g %g %u\n", m->age, m->position[0], m->position[1],
               m->position[2], m->cell[0], m->cell[1], m->colour[0], m->colour[1], m->colour[2],
               m->alive);
    for (int i = 0; i < 4 * SIDE * SIDE; i++)
        printf("%s%u", i ? " " : "", texels[i]);
    puts("");
}

int main(void)
{
    const slangkit_artifact *spirv =
        slangkit_artifact_for(slangkit_find("default.drift.generic.f32"), "spirv");
    device = gpu_open();
    VkPipelineLayout layout = make_layout(spirv);
    VkPipeline pipeline = make_pipeline(spirv, layout);

    GpuBuffer motes = gpu_buffer(MOTES * sizeof(Mote)), wind = gpu_buffer(sizeof(Wind));
    for (uint32_t i = 0; i < MOTES; i++)
        ((Mote *)motes.data)[i] = (Mote){.age = i, .position = {i, 10, 20}, .cell = {i % 2, i / 2}};
    *(Wind *)wind.data = (Wind){.time = 2, .velocity = {0.5, -1, 4}};
    GpuImage trail = image_for(spirv, "trail", 200);
    bind("motes", motes.handle, VK_NULL_HANDLE, VK_NULL_HANDLE);
    bind("wind", wind.handle, VK_NULL_HANDLE, VK_NULL_HANDLE);
    bind("picture", VK_NULL_HANDLE, image_for(spirv, "picture", 0).view, VK_NULL_HANDLE);
    bind("smooth", VK_NULL_HANDLE, VK_NULL_HANDLE, gpu_sampler());
    bind("palette", VK_NULL_HANDLE, image_for(spirv, "palette", 100).view, gpu_sampler());
    bind("trail", VK_NULL_HANDLE, trail.view, VK_NULL_HANDLE);

    VkCommandBuffer commands = gpu_commands();
    VkPipelineBindPoint compute = VK_PIPELINE_BIND_POINT_COMPUTE;
    Push push = {.count = MOTES};
    uint32_t width = spirv->workgroup_size[0];
    vkCmdBindPipeline(commands, compute, pipeline);
    vkCmdBindDescriptorSets(commands, compute, layout, 0, set_count, sets, 0, NULL);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push, &push);
    vkCmdDispatch(commands, (MOTES + width - 1) / width, 1, 1);
    gpu_download(&trail);
    gpu_finish();
    print(motes.data, trail.texels.data);
}
