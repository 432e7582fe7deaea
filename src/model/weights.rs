//! Where a model's tensors lie. They are read one at a time, so loading needs little memory.

use anyhow::{Context, Result};
use candle_core::Device;
use candle_core::quantized::{GgmlDType, ggml_file::qtensor_from_ggml};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

pub enum Location {
    File { path: PathBuf, offset: u64 },
    Memory(Vec<u8>),
}

pub struct Stored {
    pub kind: GgmlDType,
    pub shape: Vec<usize>,
    pub location: Location,
    /// The size of a head, if the rows of each rotary pair are neighbours, as in GGUF, rather than half a head apart.
    pub interleaved_heads: Option<usize>,
}

/// Tensors by their Hugging Face names.
pub struct Weights {
    pub tensors: BTreeMap<String, Stored>,
    /// Changes whenever the weights may have. Without one, nothing made from them is kept on disk.
    pub identity: Option<String>,
}

impl Stored {
    pub fn row_bytes(&self) -> usize {
        self.shape.last().unwrap_or(&0) / self.kind.block_size() * self.kind.type_size()
    }

    pub fn byte_count(&self) -> usize {
        self.shape.iter().rev().skip(1).fold(self.row_bytes(), |bytes, size| bytes.saturating_mul(*size))
    }

    /// The rows in their usual order, still in their stored type.
    pub fn read(&self) -> Result<Vec<u8>> {
        let bytes = match &self.location {
            Location::Memory(bytes) => bytes.clone(),
            Location::File { path, offset } => {
                let (mut file, mut bytes) = (File::open(path)?, vec![0; self.byte_count()]);
                file.seek(SeekFrom::Start(*offset))?;
                file.read_exact(&mut bytes).with_context(|| format!("{} is cut short", path.display()))?;
                bytes
            }
        };
        let Some(head) = self.interleaved_heads else { return Ok(bytes) };
        let rows: Vec<_> = bytes.chunks(self.row_bytes()).collect();
        let parted = rows.chunks(head).flat_map(|rows| rows.iter().step_by(2).chain(rows.iter().skip(1).step_by(2)));
        Ok(parted.copied().collect::<Vec<_>>().concat())
    }
}

impl Weights {
    pub fn stored(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).with_context(|| format!("the tensor {name} is missing"))
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f32>> {
        let stored = self.stored(name)?;
        dequantise(stored.kind, &stored.read()?)
    }
}

pub fn dequantise(kind: GgmlDType, bytes: &[u8]) -> Result<Vec<f32>> {
    // candle casts the bytes to blocks in place, so they must be aligned.
    let aligned: Vec<u32> = bytemuck::pod_collect_to_vec(bytes);
    let count = bytes.len() / kind.type_size() * kind.block_size();
    Ok(qtensor_from_ggml(kind, bytemuck::cast_slice(&aligned), vec![count], &Device::Cpu)?
        .dequantize(&Device::Cpu)?
        .to_vec1()?)
}
