//! Each kernel's source, and the pipelines compiled from it.

use std::cell::RefCell;
use std::collections::HashMap;

use super::Device;

macro_rules! wgsl {
    ($($name:literal),+) => { &[$(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),+] };
}

/// A kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    Embed,
    Matvec,
    Matmul,
    Rope,
    Attention,
    MergeSplits,
    AddRmsNorm,
    PartialTopK,
    TopK,
    Draw,
    #[cfg(not(target_arch = "wasm32"))]
    Idle,
}

impl Kernel {
    fn files(self) -> &'static [&'static str] {
        match self {
            Self::Embed => wgsl!("shared/formats", "embed"),
            Self::Matvec => wgsl!("shared/formats", "shared/projection", "matvec"),
            Self::Matmul => wgsl!("shared/formats", "shared/projection", "matmul"),
            Self::Rope => wgsl!("rope"),
            Self::Attention => wgsl!("shared/heads", "attention"),
            Self::MergeSplits => wgsl!("shared/heads", "merge_splits"),
            Self::AddRmsNorm => wgsl!("add_rms_norm"),
            Self::PartialTopK => wgsl!("shared/scores", "partial_top_k"),
            Self::TopK => wgsl!("shared/scores", "top_k"),
            Self::Draw => wgsl!("shared/scores", "draw"),
            #[cfg(not(target_arch = "wasm32"))]
            Self::Idle => wgsl!("idle"),
        }
    }

    fn sums_across_threads(self) -> bool {
        matches!(self, Self::Matvec | Self::AddRmsNorm)
    }

    fn source(self, subgroups: bool) -> String {
        // The web needs this directive, and naga refuses it.
        let directive = if subgroups && cfg!(target_arch = "wasm32") { "enable subgroups;\n" } else { "" };
        let sums: &[&str] = match (self.sums_across_threads(), subgroups) {
            (false, _) => &[],
            (true, false) => wgsl!("shared/sum_plain"),
            (true, true) => wgsl!("shared/sum_subgroup"),
        };
        [&[directive], wgsl!("shared/step") as &[_], sums, self.files()].concat().concat()
    }
}

/// The values of a kernel's `override` constants. Sizes are not among them, so that layers share their pipelines, and
/// the self-test runs the very ones that the model will.
pub(super) type Overrides = Vec<(&'static str, u32)>;

/// A compiled kernel, and the layout of its own bindings.
#[derive(Clone)]
pub(super) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// A kernel, and whether it uses subgroups.
type Variant = (Kernel, bool);

/// Compiles each kernel once, when it is first needed.
pub(super) struct Shaders {
    pub subgroups: bool,
    /// Of bind group 0, which holds the batch.
    pub step_layout: wgpu::BindGroupLayout,
    edit: Option<fn(String) -> String>,
    modules: RefCell<HashMap<Variant, wgpu::ShaderModule>>,
    pipelines: RefCell<HashMap<(Variant, Overrides), Pipeline>>,
}

impl Shaders {
    pub fn new(device: &wgpu::Device, edit: Option<fn(String) -> String>) -> Self {
        Self {
            subgroups: device.features().contains(wgpu::Features::SUBGROUP),
            step_layout: layout(device, &[wgpu::BufferBindingType::Storage { read_only: true }]),
            edit,
            modules: RefCell::default(),
            pipelines: RefCell::default(),
        }
    }

    pub fn pipeline(
        &self,
        device: &Device,
        kernel: Kernel,
        overrides: Overrides,
        bindings: &[wgpu::BufferBindingType],
    ) -> Pipeline {
        let variant = (kernel, self.subgroups && kernel.sums_across_threads());
        let compile = |(_, overrides): &(_, Overrides)| {
            device.counters.count(|counts| counts.pipelines += 1);
            let layout = layout(&device.raw, bindings);
            let layouts = [Some(&self.step_layout), Some(&layout)];
            let layouts = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &layouts, ..Default::default() };
            let constants: Vec<_> = overrides.iter().map(|&(name, value)| (name, f64::from(value))).collect();
            let raw = device.raw.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(&format!("{kernel:?}")),
                layout: Some(&device.raw.create_pipeline_layout(&layouts)),
                module: &self.module(&device.raw, variant),
                entry_point: Some("main"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &constants,
                    zero_initialize_workgroup_memory: false,
                },
                cache: None,
            });
            Pipeline { raw, layout }
        };
        self.pipelines.borrow_mut().entry((variant, overrides)).or_insert_with_key(compile).clone()
    }

    fn module(&self, device: &wgpu::Device, variant @ (kernel, subgroups): Variant) -> wgpu::ShaderModule {
        let compile = || {
            let source = self.edit.unwrap_or(std::convert::identity)(kernel.source(subgroups));
            let source = wgpu::ShaderSource::Wgsl(source.into());
            device.create_shader_module(wgpu::ShaderModuleDescriptor { label: Some(&format!("{kernel:?}")), source })
        };
        self.modules.borrow_mut().entry(variant).or_insert_with(compile).clone()
    }
}

fn layout(device: &wgpu::Device, bindings: &[wgpu::BufferBindingType]) -> wgpu::BindGroupLayout {
    let entry = |(binding, &ty)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let entries: Vec<_> = (0..).zip(bindings).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}
