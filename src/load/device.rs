//! Where a model runs.

use candle_core::utils::{cuda_is_available, metal_is_available};

/// The CPU, or a GPU that is there and opened.
#[derive(Clone, Debug, Default)]
pub struct Device(pub(crate) Option<candle_core::Device>);

impl Device {
    /// A GPU if this build can use one that is there, and otherwise the CPU.
    pub fn best() -> Self {
        "cuda".parse().or_else(|_| "metal".parse()).unwrap_or_default()
    }

    pub(super) fn name(&self) -> Option<String> {
        Some(match self.0.as_ref()? {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(gpu) => {
                format!("CUDA ({})", gpu.cuda_stream().context().name().unwrap_or_else(|_| "unnamed".into()))
            }
            _ => "Metal".into(),
        })
    }

    /// Where the device can tell.
    pub(super) fn free_bytes(&self) -> Option<usize> {
        #[cfg(feature = "cuda")]
        if let Some(candle_core::Device::Cuda(gpu)) = &self.0 {
            return gpu.cuda_stream().context().mem_get_info().ok().map(|(free, _)| free);
        }
        None
    }
}

/// candle panics if there is no Metal device, and before macOS 15, which brought the residency sets that it uses.
fn open_metal() -> candle_core::Result<candle_core::Device> {
    #[cfg(all(feature = "metal", target_os = "macos"))]
    if objc2::runtime::AnyClass::get(c"MTLResidencySetDescriptor").is_none() {
        candle_core::bail!("it needs macOS 15 or later");
    } else if objc2_metal::MTLCopyAllDevices().is_empty() {
        candle_core::bail!("this machine has none");
    }
    candle_core::Device::new_metal(0)
}

impl std::str::FromStr for Device {
    type Err = String;

    /// `auto`, `cpu`, `cuda` or `metal`. A GPU that is asked for and absent is an error.
    fn from_str(name: &str) -> Result<Self, String> {
        let opened = match name {
            "auto" => return Ok(Self::best()),
            "cpu" => return Ok(Self::default()),
            "cuda" if cuda_is_available() => candle_core::Device::new_cuda(0),
            "metal" if metal_is_available() => open_metal(),
            "cuda" | "metal" => {
                return Err(format!("this build has no {name} device, since it lacks the cargo feature {name}"));
            }
            _ => return Err(format!("there is no device {name:?}; use auto, cpu, cuda or metal")),
        };
        opened.map(|gpu| Self(Some(gpu))).map_err(|error| format!("no {name} device can be opened: {error}"))
    }
}
