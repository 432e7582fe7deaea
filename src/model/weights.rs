//! Where a model's tensors lie. They are read one at a time, so loading needs little memory.

use anyhow::{Context, Result, ensure};
use candle_core::Device;
use candle_core::quantized::{GgmlDType, ggml_file::qtensor_from_ggml};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone)]
pub enum Location {
    File {
        path: PathBuf,
        offset: u64,
    },
    Memory(Vec<u8>),
    /// Worked out whenever it is read.
    Computed(Arc<dyn Fn() -> Result<Vec<u8>> + Send + Sync>),
}

#[derive(Clone)]
pub struct Stored {
    pub kind: GgmlDType,
    pub shape: Vec<usize>,
    pub location: Location,
    /// Where each row of a head is stored, if its rotary pairs are not half a head apart.
    pub head_order: Option<Vec<usize>>,
}

/// Tensors by their Hugging Face names.
#[derive(Clone)]
pub struct Weights {
    pub tensors: BTreeMap<String, Stored>,
    /// Changes whenever the weights may have. Without one, nothing made from them is kept on disk.
    pub identity: Option<String>,
}

impl Stored {
    pub fn row_bytes(&self) -> usize {
        (self.shape.last().unwrap_or(&0) / self.kind.block_size()).saturating_mul(self.kind.type_size())
    }

    pub fn byte_count(&self) -> usize {
        self.shape.iter().rev().skip(1).fold(self.row_bytes(), |bytes, size| bytes.saturating_mul(*size))
    }

    /// Some of the rows of a matrix.
    pub fn rows(&self, rows: std::ops::Range<usize>) -> Self {
        let (start, end) = (rows.start * self.row_bytes(), rows.end * self.row_bytes());
        let location = match &self.location {
            Location::File { path, offset } => Location::File { path: path.clone(), offset: offset + start as u64 },
            Location::Memory(bytes) => Location::Memory(bytes[start..end].to_vec()),
            Location::Computed(_) => unreachable!("tensors are parted before anything is computed from them"),
        };
        Self { kind: self.kind, shape: vec![rows.len(), self.shape[1]], location, head_order: None }
    }

    pub fn floats(&self) -> Result<Vec<f32>> {
        dequantise(self.kind, &self.read()?)
    }

    /// The rows in their usual order, still in their stored type.
    pub fn read(&self) -> Result<Vec<u8>> {
        let bytes = match &self.location {
            Location::Memory(bytes) => bytes.clone(),
            Location::Computed(compute) => compute()?,
            Location::File { path, offset } => {
                let (mut file, mut bytes) = (File::open(path)?, vec![0; self.byte_count()]);
                file.seek(SeekFrom::Start(*offset))?;
                file.read_exact(&mut bytes).with_context(|| format!("{} is cut short", path.display()))?;
                bytes
            }
        };
        let Some(order) = &self.head_order else { return Ok(bytes) };
        let rows: Vec<_> = bytes.chunks(bytes.len() / self.shape[0]).collect();
        Ok(rows.chunks(order.len()).flat_map(|head| order.iter().map(|&row| head[row])).collect::<Vec<_>>().concat())
    }
}

impl Weights {
    pub fn stored(&self, name: &str) -> Result<&Stored> {
        self.tensors.get(name).with_context(|| format!("the tensor {name} is missing"))
    }

    /// Fails if a file ends before its tensors do.
    pub fn check_lengths(&self) -> Result<()> {
        for stored in self.tensors.values() {
            if let Location::File { path, offset } = &stored.location {
                let end = offset.saturating_add(stored.byte_count() as u64);
                ensure!(end <= path.metadata()?.len(), "{} is cut short", path.display());
            }
        }
        Ok(())
    }

    pub fn floats(&self, name: &str) -> Result<Vec<f32>> {
        self.stored(name)?.floats()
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
