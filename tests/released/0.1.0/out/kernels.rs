// Written by `slangkit build --emit rust`. It needs Rust 1.77, and neither std nor any crate.

#[allow(unused_imports)]
pub use self::slangkit_generated::*;

#[allow(dead_code, non_camel_case_types, non_snake_case, clippy::all)]
#[rustfmt::skip]
mod slangkit_generated {

/// An attribute or a parameter. A value that is not text is given as JSON.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub name: &'static str,
    pub value: &'static str,
}

/// Vulkan and WebGPU place things by `set` and `binding`; CUDA by `offset` and `argument`.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub name: &'static str,
    /// "buffer", "heap", "texture", "sampler" or "other".
    pub kind: &'static str,
    pub writable: bool,
    pub used: bool,
    /// An array's length; 0 if it has no bound.
    pub count: Option<u32>,
    /// Of a structured buffer's elements.
    pub stride: Option<u32>,
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub offset: Option<u32>,
    pub argument: Option<u32>,
    /// Lowered WGSL: its rows in the arena's table.
    pub arena_row: Option<u32>,
    pub arena_slots: Option<u32>,
    /// CUDA: the block that `offset` counts from, or "".
    pub block: &'static str,
}

/// Constants that are uploaded together.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub name: &'static str,
    /// "push", "uniform", or CUDA's "inline".
    pub kind: &'static str,
    pub size: u32,
    pub set: Option<u32>,
    pub binding: Option<u32>,
    pub offset: Option<u32>,
    pub argument: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Specialization {
    pub name: &'static str,
    pub dtype: &'static str,
    pub id: Option<u32>,
    pub offset: Option<u32>,
    /// The default's bytes, from the low end.
    pub default_bits: u64,
}

/// Lowered WGSL: one storage buffer holds many, and a uniform table says where each lies.
#[derive(Clone, Copy, Debug)]
pub struct Arena {
    pub version: u32,
    pub set: u32,
    pub binding: u32,
    pub table_binding: u32,
    pub rows: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Code {
    /// SPIR-V.
    Words(&'static [u32]),
    Text(&'static str),
}

impl Code {
    pub fn as_bytes(self) -> &'static [u8] {
        match self {
            // SAFETY: any initialized memory may be read as bytes.
            Code::Words(words) => unsafe {
                core::slice::from_raw_parts(words.as_ptr().cast(), 4 * words.len())
            },
            Code::Text(text) => text.as_bytes(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Artifact {
    pub entry: &'static str,
    pub stage: &'static str,
    pub workgroup_size: [u32; 3],
    pub shared_bytes: u32,
    /// CUDA: the size of `SLANG_globalParams`.
    pub parameter_bytes: Option<u32>,
    pub target: &'static str,
    pub sha256: &'static str,
    pub code: Code,
    pub features: &'static [&'static str],
    pub bindings: &'static [Binding],
    pub blocks: &'static [Block],
    pub specializations: &'static [Specialization],
    pub arena: Option<Arena>,
}

#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    pub name: &'static str,
    pub size: u64,
}

/// Tuning found a kernel the fastest of its family, on this adapter and at this shape.
#[derive(Clone, Copy, Debug)]
pub struct Win {
    pub family: &'static str,
    pub device: &'static str,
    pub adapter: &'static str,
    pub shape: &'static [Dimension],
}

impl Win {
    fn distance(&self, shape: &[(&str, u64)]) -> f64 {
        let ratio = |tuned: &Dimension| {
            let (_, size) = shape.iter().find(|(name, _)| *name == tuned.name)?;
            let (a, b) = (tuned.size as f64 + 1.0, *size as f64 + 1.0);
            Some(if a > b { a / b } else { b / a })
        };
        self.shape.iter().filter_map(ratio).product()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub id: &'static str,
    pub name: &'static str,
    pub domain: &'static str,
    pub variant: &'static str,
    pub dtype: &'static str,
    pub status: &'static str,
    pub attributes: &'static [Pair],
    pub parameters: &'static [Pair],
    pub artifacts: &'static [Artifact],
    pub wins: &'static [Win],
}

impl Kernel {
    /// `target` is "spirv", "wgsl", "cuda", ...
    pub fn artifact(&self, target: &str) -> Option<&'static Artifact> {
        self.artifacts.iter().find(|artifact| artifact.target == target)
    }
}

pub fn find(id: &str) -> Option<&'static Kernel> {
    KERNELS.binary_search_by(|kernel| kernel.id.cmp(id)).ok().map(|index| &KERNELS[index])
}

/// The family's winner at the tuned shape nearest to `shape`, by the ratios of their sizes.
/// A `device` or `adapter` of `None` stands for any.
pub fn best(
    family: &str,
    device: Option<&str>,
    adapter: Option<&str>,
    shape: &[(&str, u64)],
) -> Option<&'static Kernel> {
    let fits = |wanted: Option<&str>, text: &str| wanted.map_or(true, |wanted| wanted == text);
    KERNELS
        .iter()
        .flat_map(|kernel| kernel.wins.iter().map(move |win| (kernel, win)))
        .filter(|(_, win)| win.family == family)
        .filter(|(_, win)| fits(device, win.device) && fits(adapter, win.adapter))
        .min_by(|(_, a), (_, b)| a.distance(shape).total_cmp(&b.distance(shape)))
        .map(|(kernel, _)| kernel)
}

/// Declares a constant struct, and asserts its layout. Every byte of it belongs to a number, so
/// it may be zeroed and read as bytes.
#[allow(unused_macros)]
macro_rules! constants {
    ($name:ident, $size:literal, { $($offset:literal => $field:ident: $of:ty,)* }) => {
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name { $(pub $field: $of,)* }

        const _: () = {
            assert!(core::mem::size_of::<$name>() == $size);
            assert!(0 $(+ core::mem::size_of::<$of>())* == $size);
            $(assert!(core::mem::offset_of!($name, $field) == $offset);)*
        };

        impl core::default::Default for $name {
            fn default() -> Self {
                unsafe { core::mem::zeroed() }
            }
        }

        impl $name {
            pub fn as_bytes(&self) -> &[u8] {
                unsafe { core::slice::from_raw_parts((self as *const Self).cast(), $size) }
            }
        }
    };
}

pub mod default_fill_generic_f32 {
    pub const ID: &str = "default.fill.generic.f32";
    pub mod wgsl {
        pub const WORKGROUP_SIZE: [u32; 3] = [8, 1, 1];
        constants!(Params, 16, {
            0 => value: [f32; 3],
            12 => count: u32,
        });
    }
}

pub mod default_picture_generic_f32 {
    pub const ID: &str = "default.picture.generic.f32";
    pub mod spirv {
        pub const WORKGROUP_SIZE: [u32; 3] = [1, 1, 1];
        constants!(GlobalParams, 16, {
            0 => other: [u32; 2],
            8 => _padding8: [u8; 8],
        });
    }
}

pub mod default_scene_generic_f32 {
    pub const ID: &str = "default.scene.generic.f32";
    pub mod spirv {
        pub const WORKGROUP_SIZE: [u32; 3] = [4, 2, 1];
        constants!(SceneLamps, 16, {
            0 => colour: [f32; 3],
            12 => power: f32,
        });
        constants!(Scene, 176, {
            0 => camera_view: [[f32; 4]; 2],
            32 => camera_back: [[f32; 4]; 2],
            64 => camera_on: u32,
            68 => _padding68: [u8; 12],
            80 => lamps: [SceneLamps; 3],
            128 => one_colour_0: [f32; 3],
            140 => one_power_0: f32,
            144 => gains: [[f32; 4]; 2],
        });
        constants!(GlobalParams, 16, {
            0 => time: f32,
            4 => _padding4: [u8; 12],
        });
    }
    pub mod wgsl {
        pub const WORKGROUP_SIZE: [u32; 3] = [4, 2, 1];
        constants!(SceneLamps, 16, {
            0 => colour: [f32; 3],
            12 => power: f32,
        });
        constants!(Scene, 176, {
            0 => camera_view: [[f32; 4]; 2],
            32 => camera_back: [[f32; 4]; 2],
            64 => camera_on: u32,
            68 => _padding68: [u8; 12],
            80 => lamps: [SceneLamps; 3],
            128 => one_colour_0: [f32; 3],
            140 => one_power_0: f32,
            144 => gains: [[f32; 4]; 2],
        });
        constants!(GlobalParams, 16, {
            0 => time: f32,
            4 => _padding4: [u8; 12],
        });
    }
}

pub mod default_twice_plain_THREADS64_f32 {
    pub const ID: &str = "default.twice.plain-THREADS64.f32";
    pub mod spirv {
        pub const WORKGROUP_SIZE: [u32; 3] = [64, 1, 1];
        constants!(EntryPointParams, 12, {
            0 => len: u32,
            4 => x_index: u32,
            8 => y_index: u32,
        });
    }
    pub mod wgsl {
        pub const WORKGROUP_SIZE: [u32; 3] = [64, 1, 1];
        constants!(EntryPointParams, 16, {
            0 => len: u32,
            4 => x_index: u32,
            8 => y_index: u32,
            12 => _padding12: [u8; 4],
        });
    }
}

pub mod default_twice_plain_f32 {
    pub const ID: &str = "default.twice.plain.f32";
    pub mod spirv {
        pub const WORKGROUP_SIZE: [u32; 3] = [1, 1, 1];
        constants!(EntryPointParams, 12, {
            0 => len: u32,
            4 => x_index: u32,
            8 => y_index: u32,
        });
    }
    pub mod wgsl {
        pub const WORKGROUP_SIZE: [u32; 3] = [1, 1, 1];
        constants!(EntryPointParams, 16, {
            0 => len: u32,
            4 => x_index: u32,
            8 => y_index: u32,
            12 => _padding12: [u8; 4],
        });
    }
}

/// Every kernel, in the order of their ids.
pub static KERNELS: &[Kernel] = &[
    Kernel {
        id: "default.fill.generic.f32",
        name: "fill",
        domain: "default",
        variant: "generic",
        dtype: "f32",
        status: "experimental",
        attributes: &[],
        parameters: &[],
        artifacts: &[
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [8, 1, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "wgsl",
                sha256: "d5b44688178b1751da59f37dd0b04e436fb6e4c41a84178aa48bafba115c3a4c",
                code: Code::Text("struct Params { value: vec3f, count: u32 }\n\n@group(0) @binding(0) var<storage, read_write> values: array<vec3f>;\n@group(0) @binding(1) var<uniform> params: Params;\n\n@compute @workgroup_size(8)\nfn main(@builtin(global_invocation_id) id: vec3u) {\n    if (id.x < params.count) { values[id.x] = params.value; }\n}\n"),
                features: &[],
                bindings: &[
                    Binding { name: "values", kind: "buffer", writable: true, used: true, count: None, stride: Some(16), set: Some(0), binding: Some(0), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                ],
                blocks: &[
                    Block { name: "params", kind: "uniform", size: 16, set: Some(0), binding: Some(1), offset: None, argument: None },
                ],
                specializations: &[],
                arena: None,
            },
        ],
        wins: &[],
    },
    Kernel {
        id: "default.picture.generic.f32",
        name: "picture",
        domain: "default",
        variant: "generic",
        dtype: "f32",
        status: "experimental",
        attributes: &[],
        parameters: &[],
        artifacts: &[
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [1, 1, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "spirv",
                sha256: "b27ad0da99fd463808ff16667d0b4510596b7d23d622db97748cb101a73286d0",
                code: Code::Words(&[
                    0x07230203, 0x00010500, 0x00280000, 0x00000047, 0x00000000, 0x00020011, 0x000014b6, 0x00020011,
                    0x00000001, 0x000b000a, 0x5f565053, 0x5f52484b, 0x726f7473, 0x5f656761, 0x66667562, 0x735f7265,
                    0x61726f74, 0x635f6567, 0x7373616c, 0x00000000, 0x0003000e, 0x00000000, 0x00000001, 0x000b000f,
                    0x00000005, 0x00000003, 0x6e69616d, 0x00000000, 0x00000039, 0x00000011, 0x00000017, 0x00000028,
                    0x00000022, 0x00000032, 0x00060010, 0x00000003, 0x00000011, 0x00000001, 0x00000001, 0x00000001,
                    0x00030003, 0x0000000b, 0x00000001, 0x00070005, 0x0000000e, 0x74535752, 0x74637572, 0x64657275,
                    0x66667542, 0x00007265, 0x00060006, 0x0000000e, 0x00000000, 0x656d5f5f, 0x7265626d, 0x00000030,
                    0x00040005, 0x00000011, 0x61746f74, 0x0000006c, 0x00040005, 0x00000017, 0x74636970, 0x00657275,
                    0x00040005, 0x00000019, 0x706d6173, 0x0064656c, 0x00090005, 0x00000024, 0x66756263, 0x5f726566,
                    0x74636576, 0x663c726f, 0x74616f6c, 0x5f3e342c, 0x00000074, 0x00060006, 0x00000024, 0x00000000,
                    0x656d5f5f, 0x7265626d, 0x00000030, 0x00040005, 0x00000028, 0x746e6974, 0x00000073, 0x00070005,
                    0x0000002f, 0x626f6c47, 0x61506c61, 0x736d6172, 0x6474735f, 0x00303431, 0x00050006, 0x0000002f,
                    0x00000000, 0x6568746f, 0x00000072, 0x00060005, 0x00000032, 0x626f6c67, 0x61506c61, 0x736d6172,
                    0x00000000, 0x00080005, 0x00000039, 0x6c735f5f, 0x5f676e61, 0x6f736572, 0x65637275, 0x6165685f,
                    0x00000070, 0x00040005, 0x0000003f, 0x706d6173, 0x0064656c, 0x00040005, 0x00000003, 0x6e69616d,
                    0x00000000, 0x00040047, 0x0000000c, 0x00000006, 0x00000004, 0x00040047, 0x0000000f, 0x00000006,
                    0x00000004, 0x00030047, 0x0000000e, 0x00000002, 0x00050048, 0x0000000e, 0x00000000, 0x00000023,
                    0x00000000, 0x00040047, 0x00000011, 0x00000021, 0x00000003, 0x00040047, 0x00000011, 0x00000022,
                    0x00000000, 0x00040047, 0x00000017, 0x00000021, 0x00000001, 0x00040047, 0x00000017, 0x00000022,
                    0x00000000, 0x00040047, 0x00000022, 0x0000000b, 0x0000001c, 0x00030047, 0x00000024, 0x00000002,
                    0x00050048, 0x00000024, 0x00000000, 0x00000023, 0x00000000, 0x00040047, 0x00000028, 0x00000021,
                    0x00000002, 0x00040047, 0x00000028, 0x00000022, 0x00000000, 0x00030047, 0x0000002f, 0x00000002,
                    0x00050048, 0x0000002f, 0x00000000, 0x00000023, 0x00000000, 0x00040047, 0x00000032, 0x00000021,
                    0x00000000, 0x00040047, 0x00000032, 0x00000022, 0x00000000, 0x00040047, 0x00000039, 0x00000021,
                    0x00000002, 0x00040047, 0x00000039, 0x00000022, 0x00000001, 0x00020013, 0x00000002, 0x00030021,
                    0x00000004, 0x00000002, 0x00040015, 0x00000009, 0x00000020, 0x00000001, 0x0004002b, 0x00000009,
                    0x0000000a, 0x00000000, 0x00040015, 0x0000000b, 0x00000020, 0x00000000, 0x00040020, 0x0000000c,
                    0x0000000c, 0x0000000b, 0x0003001d, 0x0000000f, 0x0000000b, 0x0003001e, 0x0000000e, 0x0000000f,
                    0x00040020, 0x00000010, 0x0000000c, 0x0000000e, 0x00030016, 0x00000012, 0x00000020, 0x00090019,
                    0x00000013, 0x00000012, 0x00000001, 0x00000002, 0x00000000, 0x00000000, 0x00000001, 0x00000000,
                    0x0003001b, 0x00000014, 0x00000013, 0x00040020, 0x00000016, 0x00000000, 0x00000014, 0x00040017,
                    0x00000018, 0x00000012, 0x00000004, 0x00040017, 0x0000001a, 0x00000012, 0x00000002, 0x0004002b,
                    0x00000012, 0x0000001c, 0x3f000000, 0x0005002c, 0x0000001a, 0x0000001b, 0x0000001c, 0x0000001c,
                    0x0004002b, 0x00000012, 0x0000001d, 0x00000000, 0x00040017, 0x0000001f, 0x0000000b, 0x00000003,
                    0x00040020, 0x00000021, 0x00000001, 0x0000001f, 0x0003001e, 0x00000024, 0x00000018, 0x0004002b,
                    0x00000009, 0x00000025, 0x00000002, 0x0004001c, 0x00000026, 0x00000024, 0x00000025, 0x00040020,
                    0x00000027, 0x00000002, 0x00000026, 0x00040020, 0x00000029, 0x00000002, 0x00000024, 0x00040020,
                    0x0000002b, 0x00000002, 0x00000018, 0x00040017, 0x00000030, 0x0000000b, 0x00000002, 0x0003001e,
                    0x0000002f, 0x00000030, 0x00040020, 0x00000031, 0x00000002, 0x0000002f, 0x00040020, 0x00000033,
                    0x00000002, 0x00000030, 0x0003001d, 0x00000037, 0x00000013, 0x00040020, 0x00000038, 0x00000000,
                    0x00000037, 0x00040020, 0x0000003a, 0x00000000, 0x00000013, 0x0004002b, 0x0000000b, 0x00000044,
                    0x00000001, 0x0004002b, 0x0000000b, 0x00000045, 0x00000000, 0x0004003b, 0x00000010, 0x00000011,
                    0x0000000c, 0x0004003b, 0x00000016, 0x00000017, 0x00000000, 0x0004003b, 0x00000021, 0x00000022,
                    0x00000001, 0x0004003b, 0x00000027, 0x00000028, 0x00000002, 0x0004003b, 0x00000031, 0x00000032,
                    0x00000002, 0x0004003b, 0x00000038, 0x00000039, 0x00000000, 0x00050036, 0x00000002, 0x00000003,
                    0x00000000, 0x00000004, 0x000200f8, 0x00000005, 0x00060041, 0x0000000c, 0x0000000d, 0x00000011,
                    0x0000000a, 0x0000000a, 0x0004003d, 0x00000014, 0x00000015, 0x00000017, 0x00070058, 0x00000018,
                    0x00000019, 0x00000015, 0x0000001b, 0x00000002, 0x0000001d, 0x0004003d, 0x0000001f, 0x00000020,
                    0x00000022, 0x00050051, 0x0000000b, 0x00000023, 0x00000020, 0x00000000, 0x00050041, 0x00000029,
                    0x0000002a, 0x00000028, 0x00000023, 0x00050041, 0x0000002b, 0x0000002c, 0x0000002a, 0x0000000a,
                    0x0004003d, 0x00000018, 0x0000002d, 0x0000002c, 0x00050085, 0x00000018, 0x0000002e, 0x00000019,
                    0x0000002d, 0x00050041, 0x00000033, 0x00000034, 0x00000032, 0x0000000a, 0x0004003d, 0x00000030,
                    0x00000035, 0x00000034, 0x00050051, 0x0000000b, 0x00000036, 0x00000035, 0x00000000, 0x00050041,
                    0x0000003a, 0x0000003b, 0x00000039, 0x00000036, 0x0004003d, 0x0000001f, 0x0000003c, 0x00000022,
                    0x0007004f, 0x00000030, 0x0000003d, 0x0000003c, 0x0000003c, 0x00000000, 0x00000001, 0x0004003d,
                    0x00000013, 0x0000003e, 0x0000003b, 0x0005005f, 0x00000018, 0x0000003f, 0x0000003e, 0x0000003d,
                    0x00050081, 0x00000018, 0x00000041, 0x0000002e, 0x0000003f, 0x00050051, 0x00000012, 0x00000042,
                    0x00000041, 0x00000000, 0x0004006d, 0x0000000b, 0x00000043, 0x00000042, 0x000700ea, 0x0000000b,
                    0x00000046, 0x0000000d, 0x00000044, 0x00000045, 0x00000043, 0x000100fd, 0x00010038,
                ]),
                features: &[],
                bindings: &[
                    Binding { name: "picture", kind: "texture", writable: false, used: true, count: None, stride: None, set: Some(0), binding: Some(1), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                    Binding { name: "tints", kind: "other", writable: false, used: true, count: Some(2), stride: None, set: Some(0), binding: Some(2), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                    Binding { name: "total", kind: "buffer", writable: true, used: true, count: None, stride: Some(4), set: Some(0), binding: Some(3), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                ],
                blocks: &[
                    Block { name: "globalParams", kind: "uniform", size: 16, set: Some(0), binding: Some(0), offset: None, argument: None },
                ],
                specializations: &[],
                arena: None,
            },
        ],
        wins: &[],
    },
    Kernel {
        id: "default.scene.generic.f32",
        name: "scene",
        domain: "default",
        variant: "generic",
        dtype: "f32",
        status: "experimental",
        attributes: &[],
        parameters: &[],
        artifacts: &[
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [4, 2, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "spirv",
                sha256: "dd06c98426e52b21f81a7c9f0d52aee60f6b412e736fdddd0fcbd2f30214d812",
                code: Code::Words(&[
                    0x07230203, 0x00010500, 0x00280000, 0x00000058, 0x00000000, 0x00020011, 0x00000001, 0x000b000a,
                    0x5f565053, 0x5f52484b, 0x726f7473, 0x5f656761, 0x66667562, 0x735f7265, 0x61726f74, 0x635f6567,
                    0x7373616c, 0x00000000, 0x0003000e, 0x00000000, 0x00000001, 0x000a000f, 0x00000005, 0x00000003,
                    0x6e69616d, 0x00000000, 0x00000019, 0x0000002a, 0x0000003c, 0x00000011, 0x00000049, 0x00060010,
                    0x00000003, 0x00000011, 0x00000004, 0x00000002, 0x00000001, 0x00030003, 0x0000000b, 0x00000001,
                    0x00070005, 0x00000016, 0x74535752, 0x74637572, 0x64657275, 0x66667542, 0x00007265, 0x00060006,
                    0x00000016, 0x00000000, 0x656d5f5f, 0x7265626d, 0x00000030, 0x00040005, 0x00000019, 0x75736572,
                    0x0000746c, 0x00060005, 0x0000001b, 0x656d6143, 0x735f6172, 0x34316474, 0x00000030, 0x00050006,
                    0x0000001b, 0x00000000, 0x77656976, 0x00000000, 0x00050006, 0x0000001b, 0x00000001, 0x6b636162,
                    0x00000000, 0x00040006, 0x0000001b, 0x00000002, 0x00006e6f, 0x00050005, 0x00000020, 0x706d614c,
                    0x6474735f, 0x00303431, 0x00050006, 0x00000020, 0x00000000, 0x6f6c6f63, 0x00007275, 0x00050006,
                    0x00000020, 0x00000001, 0x65776f70, 0x00000072, 0x00070005, 0x0000001f, 0x7272415f, 0x735f7961,
                    0x34316474, 0x614c5f30, 0x0033706d, 0x00050006, 0x0000001f, 0x00000000, 0x61746164, 0x00000000,
                    0x00070005, 0x00000023, 0x7272415f, 0x735f7961, 0x34316474, 0x614c5f30, 0x0031706d, 0x00050006,
                    0x00000023, 0x00000000, 0x61746164, 0x00000000, 0x00080005, 0x00000026, 0x7272415f, 0x735f7961,
                    0x34316474, 0x6c665f30, 0x3274616f, 0x00000000, 0x00050006, 0x00000026, 0x00000000, 0x61746164,
                    0x00000000, 0x00060005, 0x0000001a, 0x6e656353, 0x74735f65, 0x30343164, 0x00000000, 0x00050006,
                    0x0000001a, 0x00000000, 0x656d6163, 0x00006172, 0x00050006, 0x0000001a, 0x00000001, 0x706d616c,
                    0x00000073, 0x00040006, 0x0000001a, 0x00000002, 0x00656e6f, 0x00050006, 0x0000001a, 0x00000003,
                    0x6e696167, 0x00000073, 0x00040005, 0x0000002a, 0x6e656373, 0x00000065, 0x00050005, 0x00000036,
                    0x706d614c, 0x6474735f, 0x00303334, 0x00050006, 0x00000036, 0x00000000, 0x6f6c6f63, 0x00007275,
                    0x00050006, 0x00000036, 0x00000001, 0x65776f70, 0x00000072, 0x00070005, 0x00000039, 0x75727453,
                    0x72757463, 0x75426465, 0x72656666, 0x00000000, 0x00060006, 0x00000039, 0x00000000, 0x656d5f5f,
                    0x7265626d, 0x00000030, 0x00040005, 0x0000003c, 0x65726f6d, 0x00000000, 0x00040005, 0x00000046,
                    0x70657473, 0x00000073, 0x00070005, 0x00000047, 0x626f6c47, 0x61506c61, 0x736d6172, 0x6474735f,
                    0x00303431, 0x00050006, 0x00000047, 0x00000000, 0x656d6974, 0x00000000, 0x00060005, 0x00000049,
                    0x626f6c67, 0x61506c61, 0x736d6172, 0x00000000, 0x00040005, 0x00000003, 0x6e69616d, 0x00000000,
                    0x00040047, 0x00000011, 0x0000000b, 0x0000001d, 0x00040047, 0x00000014, 0x00000006, 0x00000004,
                    0x00040047, 0x00000017, 0x00000006, 0x00000004, 0x00030047, 0x00000016, 0x00000002, 0x00050048,
                    0x00000016, 0x00000000, 0x00000023, 0x00000000, 0x00040047, 0x00000019, 0x00000021, 0x00000003,
                    0x00040047, 0x00000019, 0x00000022, 0x00000000, 0x00050048, 0x0000001b, 0x00000000, 0x00000023,
                    0x00000000, 0x00040048, 0x0000001b, 0x00000000, 0x00000004, 0x00050048, 0x0000001b, 0x00000000,
                    0x00000007, 0x00000010, 0x00050048, 0x0000001b, 0x00000001, 0x00000023, 0x00000020, 0x00040048,
                    0x0000001b, 0x00000001, 0x00000005, 0x00050048, 0x0000001b, 0x00000001, 0x00000007, 0x00000010,
                    0x00050048, 0x0000001b, 0x00000002, 0x00000023, 0x00000040, 0x00050048, 0x00000020, 0x00000000,
                    0x00000023, 0x00000000, 0x00050048, 0x00000020, 0x00000001, 0x00000023, 0x0000000c, 0x00040047,
                    0x00000022, 0x00000006, 0x00000010, 0x00050048, 0x0000001f, 0x00000000, 0x00000023, 0x00000000,
                    0x00040047, 0x00000025, 0x00000006, 0x00000010, 0x00050048, 0x00000023, 0x00000000, 0x00000023,
                    0x00000000, 0x00040047, 0x00000028, 0x00000006, 0x00000010, 0x00050048, 0x00000026, 0x00000000,
                    0x00000023, 0x00000000, 0x00030047, 0x0000001a, 0x00000002, 0x00050048, 0x0000001a, 0x00000000,
                    0x00000023, 0x00000000, 0x00050048, 0x0000001a, 0x00000001, 0x00000023, 0x00000050, 0x00050048,
                    0x0000001a, 0x00000002, 0x00000023, 0x00000080, 0x00050048, 0x0000001a, 0x00000003, 0x00000023,
                    0x00000090, 0x00040047, 0x0000002a, 0x00000021, 0x00000001, 0x00040047, 0x0000002a, 0x00000022,
                    0x00000000, 0x00050048, 0x00000036, 0x00000000, 0x00000023, 0x00000000, 0x00050048, 0x00000036,
                    0x00000001, 0x00000023, 0x0000000c, 0x00040047, 0x00000037, 0x00000006, 0x00000010, 0x00040047,
                    0x0000003a, 0x00000006, 0x00000010, 0x00030047, 0x00000039, 0x00000002, 0x00050048, 0x00000039,
                    0x00000000, 0x00000023, 0x00000000, 0x00040047, 0x0000003c, 0x00000021, 0x00000002, 0x00040047,
                    0x0000003c, 0x00000022, 0x00000000, 0x00030047, 0x0000003c, 0x00000018, 0x00040047, 0x00000046,
                    0x00000001, 0x00000003, 0x00030047, 0x00000047, 0x00000002, 0x00050048, 0x00000047, 0x00000000,
                    0x00000023, 0x00000000, 0x00040047, 0x00000049, 0x00000021, 0x00000000, 0x00040047, 0x00000049,
                    0x00000022, 0x00000000, 0x00020013, 0x00000002, 0x00030021, 0x00000004, 0x00000002, 0x00030016,
                    0x00000007, 0x00000020, 0x00040017, 0x00000008, 0x00000007, 0x00000003, 0x00040015, 0x0000000e,
                    0x00000020, 0x00000000, 0x00040020, 0x00000010, 0x00000001, 0x0000000e, 0x00040015, 0x00000012,
                    0x00000020, 0x00000001, 0x0004002b, 0x00000012, 0x00000013, 0x00000000, 0x00040020, 0x00000014,
                    0x0000000c, 0x00000007, 0x0003001d, 0x00000017, 0x00000007, 0x0003001e, 0x00000016, 0x00000017,
                    0x00040020, 0x00000018, 0x0000000c, 0x00000016, 0x00040017, 0x0000001c, 0x00000007, 0x00000002,
                    0x00040018, 0x0000001d, 0x0000001c, 0x00000003, 0x00040018, 0x0000001e, 0x00000008, 0x00000002,
                    0x0005001e, 0x0000001b, 0x0000001d, 0x0000001e, 0x00000012, 0x0004001e, 0x00000020, 0x00000008,
                    0x00000007, 0x0004002b, 0x00000012, 0x00000021, 0x00000003, 0x0004001c, 0x00000022, 0x00000020,
                    0x00000021, 0x0003001e, 0x0000001f, 0x00000022, 0x0004002b, 0x00000012, 0x00000024, 0x00000001,
                    0x0004001c, 0x00000025, 0x00000020, 0x00000024, 0x0003001e, 0x00000023, 0x00000025, 0x0004002b,
                    0x00000012, 0x00000027, 0x00000002, 0x0004001c, 0x00000028, 0x00000007, 0x00000027, 0x0003001e,
                    0x00000026, 0x00000028, 0x0006001e, 0x0000001a, 0x0000001b, 0x0000001f, 0x00000023, 0x00000026,
                    0x00040020, 0x00000029, 0x00000002, 0x0000001a, 0x00040020, 0x0000002b, 0x00000002, 0x0000001f,
                    0x00040020, 0x0000002e, 0x00000002, 0x00000022, 0x00040020, 0x00000030, 0x00000002, 0x00000020,
                    0x00040020, 0x00000032, 0x00000002, 0x00000007, 0x0004001e, 0x00000036, 0x00000008, 0x00000007,
                    0x00040020, 0x00000037, 0x0000000c, 0x00000036, 0x0003001d, 0x0000003a, 0x00000036, 0x0003001e,
                    0x00000039, 0x0000003a, 0x00040020, 0x0000003b, 0x0000000c, 0x00000039, 0x00040032, 0x00000012,
                    0x00000046, 0x00000004, 0x0003001e, 0x00000047, 0x00000007, 0x00040020, 0x00000048, 0x00000002,
                    0x00000047, 0x0004003b, 0x00000010, 0x00000011, 0x00000001, 0x0004003b, 0x00000018, 0x00000019,
                    0x0000000c, 0x0004003b, 0x00000029, 0x0000002a, 0x00000002, 0x0004003b, 0x0000003b, 0x0000003c,
                    0x0000000c, 0x0004003b, 0x00000048, 0x00000049, 0x00000002, 0x0004002b, 0x0000000e, 0x00000054,
                    0x00000000, 0x00040020, 0x00000055, 0x0000000c, 0x00000008, 0x00050036, 0x00000002, 0x00000003,
                    0x00000000, 0x00000004, 0x000200f8, 0x00000005, 0x0004003d, 0x0000000e, 0x0000000f, 0x00000011,
                    0x00060041, 0x00000014, 0x00000015, 0x00000019, 0x00000013, 0x0000000f, 0x00050041, 0x0000002b,
                    0x0000002c, 0x0000002a, 0x00000024, 0x0004003d, 0x0000000e, 0x0000002d, 0x00000011, 0x00050041,
                    0x0000002e, 0x0000002f, 0x0000002c, 0x00000013, 0x00050041, 0x00000030, 0x00000031, 0x0000002f,
                    0x0000002d, 0x00050041, 0x00000032, 0x00000033, 0x00000031, 0x00000024, 0x0004003d, 0x00000007,
                    0x00000034, 0x00000033, 0x0004003d, 0x0000000e, 0x00000035, 0x00000011, 0x00060041, 0x00000037,
                    0x00000038, 0x0000003c, 0x00000013, 0x00000035, 0x00050041, 0x00000055, 0x00000056, 0x00000038,
                    0x00000054, 0x0004003d, 0x00000008, 0x00000057, 0x00000056, 0x00050051, 0x00000007, 0x00000043,
                    0x00000057, 0x00000001, 0x00050081, 0x00000007, 0x00000044, 0x00000034, 0x00000043, 0x0004006f,
                    0x00000007, 0x00000045, 0x00000046, 0x00050041, 0x00000032, 0x0000004a, 0x00000049, 0x00000013,
                    0x0004003d, 0x00000007, 0x0000004b, 0x0000004a, 0x00050085, 0x00000007, 0x0000004c, 0x0000004b,
                    0x00000045, 0x00050081, 0x00000007, 0x0000004d, 0x00000044, 0x0000004c, 0x0003003e, 0x00000015,
                    0x0000004d, 0x000100fd, 0x00010038,
                ]),
                features: &[],
                bindings: &[
                    Binding { name: "more", kind: "buffer", writable: false, used: true, count: None, stride: Some(16), set: Some(0), binding: Some(2), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                    Binding { name: "result", kind: "buffer", writable: true, used: true, count: None, stride: Some(4), set: Some(0), binding: Some(3), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                    Binding { name: "unused", kind: "texture", writable: false, used: false, count: None, stride: None, set: Some(0), binding: Some(4), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                ],
                blocks: &[
                    Block { name: "scene", kind: "uniform", size: 176, set: Some(0), binding: Some(1), offset: None, argument: None },
                    Block { name: "globalParams", kind: "uniform", size: 16, set: Some(0), binding: Some(0), offset: None, argument: None },
                ],
                specializations: &[
                    Specialization { name: "steps", dtype: "i32", id: Some(3), offset: None, default_bits: 4 },
                ],
                arena: None,
            },
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [4, 2, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "wgsl",
                sha256: "b56b11c4e2a38fda13c69bd3cfcf1f2eccc13c03b88b499c21fd8e6361209399",
                code: Code::Text("struct GlobalParams {\n    time: f32,\n}\n\n@id(3) override steps: i32 = 4i;\n@group(0) @binding(1) var<uniform> scene: array<vec4<u32>, 11>;\n@group(0) @binding(0) var<uniform> globalParams: GlobalParams;\n@group(0) @binding(2) var<storage, read> more: array<f32>;\n@group(0) @binding(3) var<storage, read_write> result: array<f32>;\n\n@compute @workgroup_size(4, 2, 1)\nfn main(@builtin(local_invocation_index) local_invocation_index: u32) {\n    let v = local_invocation_index * 4u;\n    let v1 = bitcast<f32>(scene[local_invocation_index + 5u].w) + vec3<f32>(more[v], more[v + 1u], more[v + 2u]).y;\n    var v2 = steps;\n    result[local_invocation_index] = v1 + globalParams.time * f32(v2);\n}\n"),
                features: &[],
                bindings: &[
                    Binding { name: "more", kind: "buffer", writable: false, used: true, count: None, stride: Some(16), set: Some(0), binding: Some(2), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                    Binding { name: "result", kind: "buffer", writable: true, used: true, count: None, stride: Some(4), set: Some(0), binding: Some(3), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                    Binding { name: "unused", kind: "texture", writable: false, used: false, count: None, stride: None, set: Some(0), binding: Some(4), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                ],
                blocks: &[
                    Block { name: "scene", kind: "uniform", size: 176, set: Some(0), binding: Some(1), offset: None, argument: None },
                    Block { name: "globalParams", kind: "uniform", size: 16, set: Some(0), binding: Some(0), offset: None, argument: None },
                ],
                specializations: &[
                    Specialization { name: "steps", dtype: "i32", id: Some(3), offset: None, default_bits: 4 },
                ],
                arena: None,
            },
        ],
        wins: &[],
    },
    Kernel {
        id: "default.twice.plain-THREADS64.f32",
        name: "twice",
        domain: "default",
        variant: "plain-THREADS64",
        dtype: "f32",
        status: "stable",
        attributes: &[
            Pair { name: "tuned_from", value: "default.twice.plain.f32" },
        ],
        parameters: &[
            Pair { name: "THREADS", value: "64" },
        ],
        artifacts: &[
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [64, 1, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "spirv",
                sha256: "91f5887162a50a7a65a0b88daf7503e939483c33d4923c2d2acaebd474e53426",
                code: Code::Words(&[
                    0x07230203, 0x00010500, 0x00280000, 0x00000041, 0x00000000, 0x00020011, 0x000014b6, 0x00020011,
                    0x00000001, 0x000b000a, 0x5f565053, 0x5f52484b, 0x726f7473, 0x5f656761, 0x66667562, 0x735f7265,
                    0x61726f74, 0x635f6567, 0x7373616c, 0x00000000, 0x0003000e, 0x00000000, 0x00000001, 0x0008000f,
                    0x00000005, 0x00000004, 0x6e69616d, 0x00000000, 0x00000031, 0x00000014, 0x00000010, 0x00060010,
                    0x00000004, 0x00000011, 0x00000040, 0x00000001, 0x00000001, 0x00030003, 0x0000000b, 0x00000001,
                    0x00080005, 0x00000012, 0x72746e45, 0x696f5079, 0x6150746e, 0x736d6172, 0x6474735f, 0x00303334,
                    0x00040006, 0x00000012, 0x00000000, 0x006e656c, 0x00050006, 0x00000012, 0x00000001, 0x6e695f78,
                    0x00786564, 0x00050006, 0x00000012, 0x00000002, 0x6e695f79, 0x00786564, 0x00070005, 0x00000014,
                    0x72746e65, 0x696f5079, 0x6150746e, 0x736d6172, 0x00000000, 0x00070005, 0x0000002c, 0x74535752,
                    0x74637572, 0x64657275, 0x66667542, 0x00007265, 0x00060006, 0x0000002c, 0x00000000, 0x656d5f5f,
                    0x7265626d, 0x00000030, 0x00040005, 0x00000031, 0x70616568, 0x00000000, 0x00040005, 0x00000004,
                    0x63697774, 0x00000065, 0x00040047, 0x00000010, 0x0000000b, 0x0000001c, 0x00030047, 0x00000012,
                    0x00000002, 0x00050048, 0x00000012, 0x00000000, 0x00000023, 0x00000000, 0x00050048, 0x00000012,
                    0x00000001, 0x00000023, 0x00000004, 0x00050048, 0x00000012, 0x00000002, 0x00000023, 0x00000008,
                    0x00040047, 0x0000002e, 0x00000006, 0x00000004, 0x00030047, 0x0000002c, 0x00000002, 0x00050048,
                    0x0000002c, 0x00000000, 0x00000023, 0x00000000, 0x00040047, 0x00000031, 0x00000021, 0x00000000,
                    0x00040047, 0x00000031, 0x00000022, 0x00000000, 0x00040047, 0x00000035, 0x00000006, 0x00000004,
                    0x00020013, 0x00000003, 0x00030021, 0x00000005, 0x00000003, 0x00040015, 0x0000000c, 0x00000020,
                    0x00000000, 0x00040017, 0x0000000d, 0x0000000c, 0x00000003, 0x00040020, 0x0000000f, 0x00000001,
                    0x0000000d, 0x0005001e, 0x00000012, 0x0000000c, 0x0000000c, 0x0000000c, 0x00040020, 0x00000013,
                    0x00000009, 0x00000012, 0x00040015, 0x00000015, 0x00000020, 0x00000001, 0x0004002b, 0x00000015,
                    0x00000016, 0x00000000, 0x00040020, 0x00000017, 0x00000009, 0x0000000c, 0x00020014, 0x0000001a,
                    0x0004002b, 0x00000015, 0x0000001f, 0x00000002, 0x0004002b, 0x0000000c, 0x00000025, 0x00000004,
                    0x0004002b, 0x00000015, 0x00000026, 0x00000001, 0x00030016, 0x0000002d, 0x00000020, 0x0003001d,
                    0x0000002e, 0x0000002d, 0x0003001e, 0x0000002c, 0x0000002e, 0x0003001d, 0x0000002f, 0x0000002c,
                    0x00040020, 0x00000030, 0x0000000c, 0x0000002f, 0x00040020, 0x00000032, 0x0000000c, 0x0000002c,
                    0x00040020, 0x00000035, 0x0000000c, 0x0000002d, 0x0004002b, 0x0000002d, 0x00000039, 0x40000000,
                    0x0004003b, 0x0000000f, 0x00000010, 0x00000001, 0x0004003b, 0x00000013, 0x00000014, 0x00000009,
                    0x0004003b, 0x00000030, 0x00000031, 0x0000000c, 0x00050036, 0x00000003, 0x00000004, 0x00000000,
                    0x00000005, 0x000200f8, 0x00000006, 0x0004003d, 0x0000000d, 0x0000000e, 0x00000010, 0x00050051,
                    0x0000000c, 0x00000011, 0x0000000e, 0x00000000, 0x00050041, 0x00000017, 0x00000018, 0x00000014,
                    0x00000016, 0x0004003d, 0x0000000c, 0x00000019, 0x00000018, 0x000500b0, 0x0000001a, 0x0000001b,
                    0x00000011, 0x00000019, 0x000300f7, 0x00000008, 0x00000000, 0x000400fa, 0x0000001b, 0x00000007,
                    0x00000008, 0x000200f8, 0x00000007, 0x00050041, 0x00000017, 0x00000020, 0x00000014, 0x0000001f,
                    0x0004003d, 0x0000000c, 0x00000021, 0x00000020, 0x0004003d, 0x0000000d, 0x00000022, 0x00000010,
                    0x00050051, 0x0000000c, 0x00000023, 0x00000022, 0x00000000, 0x00050084, 0x0000000c, 0x00000024,
                    0x00000025, 0x00000023, 0x00050041, 0x00000017, 0x00000027, 0x00000014, 0x00000026, 0x0004003d,
                    0x0000000c, 0x00000028, 0x00000027, 0x0004003d, 0x0000000d, 0x00000029, 0x00000010, 0x00050051,
                    0x0000000c, 0x0000002a, 0x00000029, 0x00000000, 0x00050084, 0x0000000c, 0x0000002b, 0x00000025,
                    0x0000002a, 0x00050041, 0x00000032, 0x00000033, 0x00000031, 0x00000028, 0x00050086, 0x0000000c,
                    0x00000034, 0x0000002b, 0x00000025, 0x00060041, 0x00000035, 0x00000036, 0x00000033, 0x00000016,
                    0x00000034, 0x0004003d, 0x0000002d, 0x00000037, 0x00000036, 0x00050085, 0x0000002d, 0x00000038,
                    0x00000039, 0x00000037, 0x00050041, 0x00000032, 0x0000003a, 0x00000031, 0x00000021, 0x00050086,
                    0x0000000c, 0x0000003b, 0x00000024, 0x00000025, 0x00060041, 0x00000035, 0x0000003c, 0x0000003a,
                    0x00000016, 0x0000003b, 0x0003003e, 0x0000003c, 0x00000038, 0x000200f9, 0x00000008, 0x000200f8,
                    0x00000008, 0x000100fd, 0x00010038,
                ]),
                features: &[],
                bindings: &[
                    Binding { name: "heap", kind: "heap", writable: true, used: true, count: Some(0), stride: None, set: Some(0), binding: Some(0), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                ],
                blocks: &[
                    Block { name: "entryPointParams", kind: "push", size: 12, set: None, binding: None, offset: None, argument: None },
                ],
                specializations: &[],
                arena: None,
            },
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [64, 1, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "wgsl",
                sha256: "95ae9f15fecfe55192983a9d5b7fe0a3ee5e2d3287fdaf09d259bffca1d43110",
                code: Code::Text("struct EntryPointParams {\n    len: u32,\n    x_index: u32,\n    y_index: u32,\n}\n\n@group(0) @binding(1) var<uniform> entryPointParams: EntryPointParams;\n@group(0) @binding(0) var<storage, read_write> arena: array<f32>;\n@group(0) @binding(2) var<uniform> arena_table: array<vec4<u32>, 1024>;\n\n@compute @workgroup_size(64, 1, 1)\nfn main(@builtin(global_invocation_id) global_invocation_id: vec3<u32>) {\n    let x_base = arena_table[entryPointParams.x_index].x / 4u;\n    let y_base = arena_table[entryPointParams.y_index].x / 4u;\n    if global_invocation_id.x < entryPointParams.len {\n        arena[y_base + 4u * global_invocation_id.x / 4u] = 2.0f * arena[x_base + 4u * global_invocation_id.x / 4u];\n    }\n}\n"),
                features: &[],
                bindings: &[
                    Binding { name: "heap", kind: "heap", writable: true, used: true, count: Some(0), stride: None, set: None, binding: None, offset: None, argument: None, arena_row: Some(0), arena_slots: Some(1024), block: "" },
                ],
                blocks: &[
                    Block { name: "entryPointParams", kind: "uniform", size: 16, set: Some(0), binding: Some(1), offset: None, argument: None },
                ],
                specializations: &[],
                arena: Some(Arena { version: 1, set: 0, binding: 0, table_binding: 2, rows: 1024 }),
            },
        ],
        wins: &[
            Win {
                family: "default.twice.f32",
                device: "vulkan",
                adapter: "llvmpipe (LLVM 23.1.1, 256 bits)",
                shape: &[
                    Dimension { name: "len", size: 50000 },
                ],
            },
        ],
    },
    Kernel {
        id: "default.twice.plain.f32",
        name: "twice",
        domain: "default",
        variant: "plain",
        dtype: "f32",
        status: "stable",
        attributes: &[],
        parameters: &[
            Pair { name: "THREADS", value: "1" },
        ],
        artifacts: &[
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [1, 1, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "spirv",
                sha256: "3fb65d0360485fba8d4e336c3b2596e69267beb3641c7bb8875e074a28f3f991",
                code: Code::Words(&[
                    0x07230203, 0x00010500, 0x00280000, 0x00000041, 0x00000000, 0x00020011, 0x000014b6, 0x00020011,
                    0x00000001, 0x000b000a, 0x5f565053, 0x5f52484b, 0x726f7473, 0x5f656761, 0x66667562, 0x735f7265,
                    0x61726f74, 0x635f6567, 0x7373616c, 0x00000000, 0x0003000e, 0x00000000, 0x00000001, 0x0008000f,
                    0x00000005, 0x00000004, 0x6e69616d, 0x00000000, 0x00000031, 0x00000014, 0x00000010, 0x00060010,
                    0x00000004, 0x00000011, 0x00000001, 0x00000001, 0x00000001, 0x00030003, 0x0000000b, 0x00000001,
                    0x00080005, 0x00000012, 0x72746e45, 0x696f5079, 0x6150746e, 0x736d6172, 0x6474735f, 0x00303334,
                    0x00040006, 0x00000012, 0x00000000, 0x006e656c, 0x00050006, 0x00000012, 0x00000001, 0x6e695f78,
                    0x00786564, 0x00050006, 0x00000012, 0x00000002, 0x6e695f79, 0x00786564, 0x00070005, 0x00000014,
                    0x72746e65, 0x696f5079, 0x6150746e, 0x736d6172, 0x00000000, 0x00070005, 0x0000002c, 0x74535752,
                    0x74637572, 0x64657275, 0x66667542, 0x00007265, 0x00060006, 0x0000002c, 0x00000000, 0x656d5f5f,
                    0x7265626d, 0x00000030, 0x00040005, 0x00000031, 0x70616568, 0x00000000, 0x00040005, 0x00000004,
                    0x63697774, 0x00000065, 0x00040047, 0x00000010, 0x0000000b, 0x0000001c, 0x00030047, 0x00000012,
                    0x00000002, 0x00050048, 0x00000012, 0x00000000, 0x00000023, 0x00000000, 0x00050048, 0x00000012,
                    0x00000001, 0x00000023, 0x00000004, 0x00050048, 0x00000012, 0x00000002, 0x00000023, 0x00000008,
                    0x00040047, 0x0000002e, 0x00000006, 0x00000004, 0x00030047, 0x0000002c, 0x00000002, 0x00050048,
                    0x0000002c, 0x00000000, 0x00000023, 0x00000000, 0x00040047, 0x00000031, 0x00000021, 0x00000000,
                    0x00040047, 0x00000031, 0x00000022, 0x00000000, 0x00040047, 0x00000035, 0x00000006, 0x00000004,
                    0x00020013, 0x00000003, 0x00030021, 0x00000005, 0x00000003, 0x00040015, 0x0000000c, 0x00000020,
                    0x00000000, 0x00040017, 0x0000000d, 0x0000000c, 0x00000003, 0x00040020, 0x0000000f, 0x00000001,
                    0x0000000d, 0x0005001e, 0x00000012, 0x0000000c, 0x0000000c, 0x0000000c, 0x00040020, 0x00000013,
                    0x00000009, 0x00000012, 0x00040015, 0x00000015, 0x00000020, 0x00000001, 0x0004002b, 0x00000015,
                    0x00000016, 0x00000000, 0x00040020, 0x00000017, 0x00000009, 0x0000000c, 0x00020014, 0x0000001a,
                    0x0004002b, 0x00000015, 0x0000001f, 0x00000002, 0x0004002b, 0x0000000c, 0x00000025, 0x00000004,
                    0x0004002b, 0x00000015, 0x00000026, 0x00000001, 0x00030016, 0x0000002d, 0x00000020, 0x0003001d,
                    0x0000002e, 0x0000002d, 0x0003001e, 0x0000002c, 0x0000002e, 0x0003001d, 0x0000002f, 0x0000002c,
                    0x00040020, 0x00000030, 0x0000000c, 0x0000002f, 0x00040020, 0x00000032, 0x0000000c, 0x0000002c,
                    0x00040020, 0x00000035, 0x0000000c, 0x0000002d, 0x0004002b, 0x0000002d, 0x00000039, 0x40000000,
                    0x0004003b, 0x0000000f, 0x00000010, 0x00000001, 0x0004003b, 0x00000013, 0x00000014, 0x00000009,
                    0x0004003b, 0x00000030, 0x00000031, 0x0000000c, 0x00050036, 0x00000003, 0x00000004, 0x00000000,
                    0x00000005, 0x000200f8, 0x00000006, 0x0004003d, 0x0000000d, 0x0000000e, 0x00000010, 0x00050051,
                    0x0000000c, 0x00000011, 0x0000000e, 0x00000000, 0x00050041, 0x00000017, 0x00000018, 0x00000014,
                    0x00000016, 0x0004003d, 0x0000000c, 0x00000019, 0x00000018, 0x000500b0, 0x0000001a, 0x0000001b,
                    0x00000011, 0x00000019, 0x000300f7, 0x00000008, 0x00000000, 0x000400fa, 0x0000001b, 0x00000007,
                    0x00000008, 0x000200f8, 0x00000007, 0x00050041, 0x00000017, 0x00000020, 0x00000014, 0x0000001f,
                    0x0004003d, 0x0000000c, 0x00000021, 0x00000020, 0x0004003d, 0x0000000d, 0x00000022, 0x00000010,
                    0x00050051, 0x0000000c, 0x00000023, 0x00000022, 0x00000000, 0x00050084, 0x0000000c, 0x00000024,
                    0x00000025, 0x00000023, 0x00050041, 0x00000017, 0x00000027, 0x00000014, 0x00000026, 0x0004003d,
                    0x0000000c, 0x00000028, 0x00000027, 0x0004003d, 0x0000000d, 0x00000029, 0x00000010, 0x00050051,
                    0x0000000c, 0x0000002a, 0x00000029, 0x00000000, 0x00050084, 0x0000000c, 0x0000002b, 0x00000025,
                    0x0000002a, 0x00050041, 0x00000032, 0x00000033, 0x00000031, 0x00000028, 0x00050086, 0x0000000c,
                    0x00000034, 0x0000002b, 0x00000025, 0x00060041, 0x00000035, 0x00000036, 0x00000033, 0x00000016,
                    0x00000034, 0x0004003d, 0x0000002d, 0x00000037, 0x00000036, 0x00050085, 0x0000002d, 0x00000038,
                    0x00000039, 0x00000037, 0x00050041, 0x00000032, 0x0000003a, 0x00000031, 0x00000021, 0x00050086,
                    0x0000000c, 0x0000003b, 0x00000024, 0x00000025, 0x00060041, 0x00000035, 0x0000003c, 0x0000003a,
                    0x00000016, 0x0000003b, 0x0003003e, 0x0000003c, 0x00000038, 0x000200f9, 0x00000008, 0x000200f8,
                    0x00000008, 0x000100fd, 0x00010038,
                ]),
                features: &[],
                bindings: &[
                    Binding { name: "heap", kind: "heap", writable: true, used: true, count: Some(0), stride: None, set: Some(0), binding: Some(0), offset: None, argument: None, arena_row: None, arena_slots: None, block: "" },
                ],
                blocks: &[
                    Block { name: "entryPointParams", kind: "push", size: 12, set: None, binding: None, offset: None, argument: None },
                ],
                specializations: &[],
                arena: None,
            },
            Artifact {
                entry: "main",
                stage: "compute",
                workgroup_size: [1, 1, 1],
                shared_bytes: 0,
                parameter_bytes: None,
                target: "wgsl",
                sha256: "aa4acf8eb608013e2d0ae9f80757cbac2925276b5f302a3bea659385d8e0210b",
                code: Code::Text("struct EntryPointParams {\n    len: u32,\n    x_index: u32,\n    y_index: u32,\n}\n\n@group(0) @binding(1) var<uniform> entryPointParams: EntryPointParams;\n@group(0) @binding(0) var<storage, read_write> arena: array<f32>;\n@group(0) @binding(2) var<uniform> arena_table: array<vec4<u32>, 1024>;\n\n@compute @workgroup_size(1, 1, 1)\nfn main(@builtin(global_invocation_id) global_invocation_id: vec3<u32>) {\n    let x_base = arena_table[entryPointParams.x_index].x / 4u;\n    let y_base = arena_table[entryPointParams.y_index].x / 4u;\n    if global_invocation_id.x < entryPointParams.len {\n        arena[y_base + 4u * global_invocation_id.x / 4u] = 2.0f * arena[x_base + 4u * global_invocation_id.x / 4u];\n    }\n}\n"),
                features: &[],
                bindings: &[
                    Binding { name: "heap", kind: "heap", writable: true, used: true, count: Some(0), stride: None, set: None, binding: None, offset: None, argument: None, arena_row: Some(0), arena_slots: Some(1024), block: "" },
                ],
                blocks: &[
                    Block { name: "entryPointParams", kind: "uniform", size: 16, set: Some(0), binding: Some(1), offset: None, argument: None },
                ],
                specializations: &[],
                arena: Some(Arena { version: 1, set: 0, binding: 0, table_binding: 2, rows: 1024 }),
            },
        ],
        wins: &[],
    },
];

}
