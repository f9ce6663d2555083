//! Runs drift.slang on Vulkan. Every set, binding, descriptor type and offset is from kernels.rs.

mod kernels;
/// What bindgen makes of gpu.h, and so of Vulkan's own header.
#[allow(warnings)]
mod vulkan;

use kernels::default_drift_generic_f32::spirv::{EntryPointParams, MotesElement, Wind};
use kernels::{default_drift_generic_f32 as drift, Artifact};
use std::ffi::CString;
use std::ptr::{null, null_mut};
use std::slice;
use vulkan::*;

const SIDE: u32 = 2;
const IMAGE_BYTES: usize = (4 * SIDE * SIDE) as usize;

/// A Vulkan structure whose other members are zero.
macro_rules! info {
    ($name:ident { $($member:ident: $value:expr),* $(,)? }) => {
        $name { $($member: $value,)* ..Default::default() }
    };
}

/// Calls a function that gives a handle through its last argument.
macro_rules! made {
    ($function:ident($($argument:expr),*)) => {{
        let mut handle = null_mut();
        gpu_check($function($($argument,)* &mut handle));
        handle
    }};
}

/// A descriptor that the kernel uses.
struct Slot {
    name: &'static str,
    set: u32,
    layout: VkDescriptorSetLayoutBinding,
}

fn slots_of(spirv: &Artifact) -> Vec<Slot> {
    let slot = |name, set: Option<u32>, binding: Option<u32>, kind, count| Slot {
        name,
        set: set.unwrap(),
        layout: info!(VkDescriptorSetLayoutBinding {
            binding: binding.unwrap(),
            descriptorType: kind,
            descriptorCount: count,
            stageFlags: VK_SHADER_STAGE_COMPUTE_BIT,
        }),
    };
    let resources = spirv.bindings.iter().filter(|one| one.used).map(|one| {
        slot(one.name, one.set, one.binding, one.descriptor_type.unwrap(), one.count.unwrap_or(1))
    });
    let blocks = spirv.blocks.iter().filter(|one| one.kind == "uniform");
    let uniform = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
    resources.chain(blocks.map(|one| slot(one.name, one.set, one.binding, uniform, 1))).collect()
}

unsafe fn make_set(
    device: VkDevice,
    slots: &[Slot],
    set: u32,
) -> (VkDescriptorSetLayout, VkDescriptorSet) {
    let bindings: Vec<_> = slots.iter().filter(|one| one.set == set).map(|one| one.layout).collect();
    let about = info!(VkDescriptorSetLayoutCreateInfo {
        sType: VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        bindingCount: bindings.len() as u32,
        pBindings: bindings.as_ptr(),
    });
    let layout = made!(vkCreateDescriptorSetLayout(device, &about, null()));
    let size = |one: &VkDescriptorSetLayoutBinding| VkDescriptorPoolSize {
        type_: one.descriptorType,
        descriptorCount: one.descriptorCount,
    };
    let sizes: Vec<_> = bindings.iter().map(size).collect();
    let room = info!(VkDescriptorPoolCreateInfo {
        sType: VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        maxSets: 1,
        poolSizeCount: sizes.len() as u32,
        pPoolSizes: sizes.as_ptr(),
    });
    let wanted = info!(VkDescriptorSetAllocateInfo {
        sType: VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        descriptorPool: made!(vkCreateDescriptorPool(device, &room, null())),
        descriptorSetCount: 1,
        pSetLayouts: &layout,
    });
    (layout, made!(vkAllocateDescriptorSets(device, &wanted)))
}

struct Pipeline {
    device: VkDevice,
    slots: Vec<Slot>,
    sets: Vec<VkDescriptorSet>,
    layout: VkPipelineLayout,
    handle: VkPipeline,
}

impl Pipeline {
    unsafe fn new(device: VkDevice, spirv: &Artifact) -> Self {
        let slots = slots_of(spirv);
        let set_count = slots.iter().map(|slot| slot.set + 1).max().unwrap_or(0);
        let (layouts, sets): (Vec<_>, Vec<_>) =
            (0..set_count).map(|set| make_set(device, &slots, set)).unzip();
        let pushed = spirv.blocks.iter().filter(|block| block.kind == "push");
        let stage = VK_SHADER_STAGE_COMPUTE_BIT;
        let ranges: Vec<_> = pushed
            .map(|block| VkPushConstantRange { stageFlags: stage, offset: 0, size: block.size })
            .collect();
        let about = info!(VkPipelineLayoutCreateInfo {
            sType: VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
            setLayoutCount: set_count,
            pSetLayouts: layouts.as_ptr(),
            pushConstantRangeCount: ranges.len() as u32,
            pPushConstantRanges: ranges.as_ptr(),
        });
        let layout = made!(vkCreatePipelineLayout(device, &about, null()));

        let (bytes, entry) = (spirv.code.as_bytes(), CString::new(spirv.entry).unwrap());
        let code = info!(VkShaderModuleCreateInfo {
            sType: VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
            codeSize: bytes.len() as _,
            pCode: bytes.as_ptr().cast(),
        });
        let about = info!(VkComputePipelineCreateInfo {
            sType: VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            layout: layout,
            stage: info!(VkPipelineShaderStageCreateInfo {
                sType: VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                stage: stage,
                module: made!(vkCreateShaderModule(device, &code, null())),
                pName: entry.as_ptr(),
            }),
        });
        let handle = made!(vkCreateComputePipelines(device, null_mut(), 1, &about, null()));
        Pipeline { device, slots, sets, layout, handle }
    }

    /// Vulkan takes whichever of the three the descriptor's type calls for.
    unsafe fn bind(&self, name: &str, buffer: VkBuffer, view: VkImageView, sampler: VkSampler) {
        let slot = self.slots.iter().find(|slot| slot.name == name).unwrap();
        let buffer = VkDescriptorBufferInfo { buffer, offset: 0, range: u64::MAX };
        let image =
            VkDescriptorImageInfo { sampler, imageView: view, imageLayout: VK_IMAGE_LAYOUT_GENERAL };
        let write = info!(VkWriteDescriptorSet {
            sType: VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            dstSet: self.sets[slot.set as usize],
            dstBinding: slot.layout.binding,
            descriptorCount: 1,
            descriptorType: slot.layout.descriptorType,
            pBufferInfo: &buffer,
            pImageInfo: &image,
        });
        vkUpdateDescriptorSets(self.device, 1, &write, 0, null());
    }

    unsafe fn dispatch(&self, push: &[u8], groups: u32) {
        let (commands, compute) = (gpu_commands(), VK_PIPELINE_BIND_POINT_COMPUTE);
        let (count, sets) = (self.sets.len() as u32, self.sets.as_ptr());
        let (stage, size) = (VK_SHADER_STAGE_COMPUTE_BIT, push.len() as u32);
        vkCmdBindPipeline(commands, compute, self.handle);
        vkCmdBindDescriptorSets(commands, compute, self.layout, 0, count, sets, 0, null());
        vkCmdPushConstants(commands, self.layout, stage, 0, size, push.as_ptr().cast());
        vkCmdDispatch(commands, groups, 1, 1);
    }
}

unsafe fn mapped<'a>(buffer: GpuBuffer, size: usize) -> &'a mut [u8] {
    slice::from_raw_parts_mut(buffer.data.cast(), size)
}

unsafe fn buffer_of(bytes: &[u8]) -> GpuBuffer {
    let buffer = gpu_buffer(bytes.len() as u64);
    mapped(buffer, bytes.len()).copy_from_slice(bytes);
    buffer
}

/// An image that suits the binding of that name, with bytes that count up from `first`.
unsafe fn image_for(spirv: &Artifact, name: &str, first: u8) -> GpuImage {
    let wanted = spirv.bindings.iter().find(|one| one.name == name).unwrap().image.unwrap();
    assert!(wanted.dimension == "2d" && !wanted.arrayed);
    assert!(matches!(wanted.format, "" | "rgba8unorm"));
    let image = gpu_image(VK_FORMAT_R8G8B8A8_UNORM, SIDE);
    mapped(image.texels, IMAGE_BYTES).iter_mut().zip(first..).for_each(|(byte, n)| *byte = n);
    image
}

unsafe fn run(motes: &mut [MotesElement]) -> Vec<u8> {
    let spirv = kernels::find(drift::ID).unwrap().artifact("spirv").unwrap();
    let pipeline = Pipeline::new(gpu_open(), spirv);
    let wind = Wind { time: 2.0, velocity: [0.5, -1.0, 4.0], ..Default::default() };
    let (buffer, trail) = (buffer_of(MotesElement::bytes_of(motes)), image_for(spirv, "trail", 200));
    pipeline.bind("motes", buffer.handle, null_mut(), null_mut());
    pipeline.bind("wind", buffer_of(wind.as_bytes()).handle, null_mut(), null_mut());
    pipeline.bind("picture", null_mut(), image_for(spirv, "picture", 0).view, null_mut());
    pipeline.bind("smooth", null_mut(), null_mut(), gpu_sampler());
    pipeline.bind("palette", null_mut(), image_for(spirv, "palette", 100).view, gpu_sampler());
    pipeline.bind("trail", null_mut(), trail.view, null_mut());

    let push = EntryPointParams { count: motes.len() as u32, ..Default::default() };
    pipeline.dispatch(push.as_bytes(), push.count.div_ceil(spirv.workgroup_size[0]));
    gpu_download(&trail);
    gpu_finish();
    let bytes = MotesElement::bytes_of_mut(motes);
    bytes.copy_from_slice(mapped(buffer, bytes.len()));
    mapped(trail.texels, IMAGE_BYTES).to_vec()
}

fn main() {
    let mut motes = [0, 1, 2].map(|i| MotesElement {
        age: i as f32,
        position: [i as f32, 10.0, 20.0],
        cell: [i % 2, i / 2],
        ..Default::default()
    });
    let texels = unsafe { run(&mut motes) };
    for mote in motes {
        let ([x, y, z], [u, v], [r, g, b]) = (mote.position, mote.cell, mote.colour);
        println!("{} {x} {y} {z} {u} {v} {r} {g} {b} {}", mote.age, mote.alive);
    }
    println!("{}", texels.iter().map(u8::to_string).collect::<Vec<_>>().join(" "));
}
