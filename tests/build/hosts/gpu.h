/* The Vulkan chores that the C and the Rust host share. Nothing here knows of any kernel. */
#include <vulkan/vulkan_core.h>

typedef struct GpuBuffer {
    VkBuffer handle;
    void *data; /* mapped and coherent */
} GpuBuffer;

/* A square 2D image of four bytes a texel. It stays in the general layout. */
typedef struct GpuImage {
    VkImage handle;
    VkImageView view;
    uint32_t side;
    GpuBuffer texels;
} GpuImage;

/* Opens the first device, and starts to record the one command buffer. */
VkDevice gpu_open(void);
VkCommandBuffer gpu_commands(void);
/* Submits what was recorded, and waits. */
void gpu_finish(void);
void gpu_check(VkResult result);

GpuBuffer gpu_buffer(uint64_t size);
VkSampler gpu_sampler(void);
/* Records a copy from `texels` into the new image. The caller fills them before `gpu_finish`. */
GpuImage gpu_image(VkFormat format, uint32_t side);
/* Records a copy from the image back into its `texels`. */
void gpu_download(const GpuImage *image);
