#include "gpu.h"

#include <stdio.h>
#include <stdlib.h>

static VkPhysicalDevice adapter;
static VkDevice device;
static VkCommandBuffer commands;

void gpu_check(VkResult result)
{
    if (result != VK_SUCCESS) {
        fprintf(stderr, "Vulkan gave %d\n", result);
        exit(1);
    }
}

static void start_recording(void)
{
    VkCommandPool pool;
    VkCommandPoolCreateInfo about = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    gpu_check(vkCreateCommandPool(device, &about, NULL, &pool));
    VkCommandBufferAllocateInfo wanted = {
        VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool,
        .commandBufferCount = 1};
    gpu_check(vkAllocateCommandBuffers(device, &wanted, &commands));
    VkCommandBufferBeginInfo begin = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    gpu_check(vkBeginCommandBuffer(commands, &begin));
}

VkDevice gpu_open(void)
{
    VkInstance instance;
    VkApplicationInfo application = {
        VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo start = {
        VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    gpu_check(vkCreateInstance(&start, NULL, &instance));

    uint32_t count = 1;
    VkResult listed = vkEnumeratePhysicalDevices(instance, &count, &adapter);
    gpu_check(listed == VK_INCOMPLETE ? VK_SUCCESS : listed);
    float priority = 1;
    VkDeviceQueueCreateInfo queue = {
        VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &priority};
    VkDeviceCreateInfo about = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue};
    gpu_check(vkCreateDevice(adapter, &about, NULL, &device));
    start_recording();
    return device;
}

VkCommandBuffer gpu_commands(void)
{
    return commands;
}

/* Orders everything so far before everything after, the host's reads included. */
static void barrier(const VkImageMemoryBarrier *transition)
{
    VkMemoryBarrier all = {
        VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
    VkPipelineStageFlags stages = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    vkCmdPipelineBarrier(commands, stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all, 0, NULL,
                         transition != NULL, transition);
}

void gpu_finish(void)
{
    barrier(NULL);
    gpu_check(vkEndCommandBuffer(commands));
    VkQueue queue;
    vkGetDeviceQueue(device, 0, 0, &queue);
    VkSubmitInfo submit = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    gpu_check(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    gpu_check(vkQueueWaitIdle(queue));
}

static VkDeviceMemory allocate(VkMemoryRequirements needs, VkMemoryPropertyFlags flags)
{
    VkPhysicalDeviceMemoryProperties has;
    vkGetPhysicalDeviceMemoryProperties(adapter, &has);
    uint32_t type = 0;
    while (!(needs.memoryTypeBits >> type & 1) || (~has.memoryTypes[type].propertyFlags & flags))
        gpu_check(++type < has.memoryTypeCount ? VK_SUCCESS : VK_ERROR_OUT_OF_DEVICE_MEMORY);
    VkMemoryAllocateInfo wanted = {
        VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = needs.size,
        .memoryTypeIndex = type};
    VkDeviceMemory memory;
    gpu_check(vkAllocateMemory(device, &wanted, NULL, &memory));
    return memory;
}

GpuBuffer gpu_buffer(uint64_t size)
{
    GpuBuffer buffer;
    VkBufferCreateInfo about = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    gpu_check(vkCreateBuffer(device, &about, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer.handle, &needs);
    VkDeviceMemory memory =
        allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    gpu_check(vkBindBufferMemory(device, buffer.handle, memory, 0));
    gpu_check(vkMapMemory(device, memory, 0, size, 0, &buffer.data));
    return buffer;
}

VkSampler gpu_sampler(void)
{
    VkSampler sampler;
    VkSamplerCreateInfo about = {VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO};
    gpu_check(vkCreateSampler(device, &about, NULL, &sampler));
    return sampler;
}

static VkBufferImageCopy whole(const GpuImage *image)
{
    return (VkBufferImageCopy){.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
                               .imageExtent = {image->side, image->side, 1}};
}

GpuImage gpu_image(VkFormat format, uint32_t side)
{
    GpuImage image = {.side = side, .texels = gpu_buffer(4 * side * side)};
    VkImageCreateInfo about = {
        VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = format,
        .extent = {side, side, 1}, .mipLevels = 1, .arrayLayers = 1,
        .samples = VK_SAMPLE_COUNT_1_BIT,
        .usage = VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_STORAGE_BIT |
                 VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT};
    gpu_check(vkCreateImage(device, &about, NULL, &image.handle));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(device, image.handle, &needs);
    gpu_check(vkBindImageMemory(device, image.handle, allocate(needs, 0), 0));

    VkImageSubresourceRange range = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1};
    VkImageViewCreateInfo view = {
        VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO, .image = image.handle,
        .viewType = VK_IMAGE_VIEW_TYPE_2D, .format = format, .subresourceRange = range};
    gpu_check(vkCreateImageView(device, &view, NULL, &image.view));

    barrier(&(VkImageMemoryBarrier){
        VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .newLayout = VK_IMAGE_LAYOUT_GENERAL, .image = image.handle, .subresourceRange = range});
    VkBufferImageCopy copy = whole(&image);
    vkCmdCopyBufferToImage(commands, image.texels.handle, image.handle, VK_IMAGE_LAYOUT_GENERAL, 1,
                           &copy);
    barrier(NULL);
    return image;
}

void gpu_download(const GpuImage *image)
{
    barrier(NULL);
    VkBufferImageCopy copy = whole(image);
    vkCmdCopyImageToBuffer(commands, image->handle, VK_IMAGE_LAYOUT_GENERAL, image->texels.handle,
                           1, &copy);
}
