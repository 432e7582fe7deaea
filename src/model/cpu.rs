//! The decoder's operations on our CPU kernels.

use super::{Attention, Backend, Config, RowPosition, Weights, repack};
use crate::kernels::{Activation, Cpu, Heads, Matrix, PAGE_POSITIONS, PANEL, Page, Queries, Rows, SharedBytes};
use crate::model::disk_cache::DiskCache;
use crate::model::lm::{Feed, LogitSelection, Logits};
use anyhow::Result;
use std::collections::HashMap;
use std::sync::Arc;

/// Part of every key on disk. Raise it when the packing or any arithmetic of the kernels changes.
const KERNEL_REVISION: u32 = 2;

pub struct CpuBackend {
    cpu: Cpu,
    heads: Heads,
    vocabulary: usize,
    matrices: HashMap<String, Matrix>,
    /// The cache on disk, and the start of this model's keys in it.
    disk: Option<(DiskCache, String)>,
}

pub struct Plan {
    row_positions: Vec<RowPosition>,
    cos_sin: Rows,
    attention: Attention,
}

impl CpuBackend {
    /// Packs every matrix, or maps them from disk if an earlier run has.
    pub fn new(cpu: Cpu, config: &Config, weights: &Weights, disk: Option<DiskCache>) -> Result<Self> {
        let key = |identity| format!("{} {KERNEL_REVISION} {identity} {config:?}", env!("CARGO_PKG_VERSION"));
        let disk = disk.zip(weights.identity.as_ref().map(key));
        let (mut layout, mut length) = (Vec::new(), 0);
        for (name, shape) in config.tensors().into_iter().filter(|(_, shape)| shape.len() == 2) {
            let stored = weights.stored(&name)?;
            layout.push((name, stored, length));
            length += repack::format(stored.kind).packed_bytes(shape[0], shape[1]);
        }
        let packed = || layout.iter().map(|(_, stored, _)| repack::pack(stored, &cpu.pool));
        let mapped = disk.as_ref().and_then(|(disk, key)| {
            disk.map(key.as_bytes(), length).or_else(|| {
                disk.write(key.as_bytes(), length, packed()).ok().and_then(|()| disk.map(key.as_bytes(), length))
            })
        });
        let bytes: SharedBytes = match mapped {
            Some(mapped) => Arc::new(mapped),
            // No cache, or a full disk.
            None => {
                let mut memory = memmap2::MmapMut::map_anon(length)?;
                for (matrix, (_, _, start)) in packed().zip(&layout) {
                    let matrix = matrix?;
                    memory[*start..][..matrix.len()].copy_from_slice(&matrix);
                }
                Arc::new(memory)
            }
        };
        let view = |(name, stored, start): &(String, &super::Stored, usize)| {
            (
                name.clone(),
                Matrix::new(repack::format(stored.kind), stored.shape[0], stored.shape[1], Arc::clone(&bytes), *start),
            )
        };
        Ok(Self {
            matrices: layout.iter().map(view).collect(),
            cpu,
            heads: config.heads,
            vocabulary: config.vocabulary,
            disk,
        })
    }

    fn prompt_entry(&self, tokens: &[u32]) -> Option<(&DiskCache, Vec<u8>)> {
        let (disk, model) = self.disk.as_ref()?;
        Some((disk, [model.as_bytes(), self.cpu.kernel.name().as_bytes(), bytemuck::cast_slice(tokens)].concat()))
    }
}

impl Backend for CpuBackend {
    type Rows = Rows;
    type Matrix = Matrix;
    type State = Vec<Arc<Page>>;
    type Plan = Plan;

    fn matrix(&self, _: &Weights, name: &str) -> Result<Matrix> {
        Ok(self.matrices[name].clone())
    }

    fn rows(&self, values: Vec<f32>, width: usize) -> Result<Rows> {
        Ok(Rows { values, width })
    }

    fn select(&self, rows: &Rows, indices: &[usize]) -> Result<Rows> {
        Ok(rows.select(indices))
    }

    fn embed(&self, table: &Matrix, tokens: &[u32], scale: f32) -> Result<Rows> {
        let mut rows = Rows::unfilled(tokens.len(), table.inputs);
        self.cpu.pool.each(rows.values.chunks_mut(table.inputs).zip(tokens), |(row, &token)| {
            table.read_weights(token as usize, row);
            row.iter_mut().for_each(|value| *value *= scale);
        });
        Ok(rows)
    }

    fn norm(&self, rows: &Rows, norm_weights: &Rows, epsilon: f32) -> Result<Rows> {
        Ok(self.cpu.rms_norm(rows, &norm_weights.values, epsilon))
    }

    fn project<const N: usize>(&self, rows: &Rows, matrices: [&Matrix; N]) -> Result<[Rows; N]> {
        Ok(self.cpu.multiply(rows, matrices))
    }

    fn add(&self, mut sums: Rows, terms: &Rows) -> Result<Rows> {
        self.cpu.add(&mut sums, terms);
        Ok(sums)
    }

    fn gate(&self, mut gates: Rows, values: &Rows, activation: Activation) -> Result<Rows> {
        self.cpu.gate(&mut gates, values, activation);
        Ok(gates)
    }

    fn plan(&self, _: &[Feed<Self::State>], row_positions: &[RowPosition], attention: &Attention) -> Result<Plan> {
        let cos_sin =
            self.rows(attention.cos_sin(row_positions.iter().map(|row| row.position)), self.heads.dimension)?;
        Ok(Plan { row_positions: row_positions.to_vec(), cos_sin, attention: attention.clone() })
    }

    fn append_to_cache(
        &self,
        layer: usize,
        feeds: &mut [Feed<Self::State>],
        plan: &Plan,
        [keys, values]: [&Rows; 2],
    ) -> Result<()> {
        let sequences = feeds
            .iter_mut()
            .map(|Feed { cache, tokens, .. }| (&mut cache.state, cache.length..cache.length + tokens.len()));
        self.cpu.append(self.heads, layer, sequences, [keys, values, &plan.cos_sin]);
        Ok(())
    }

    fn attend(&self, layer: usize, feeds: &[Feed<Self::State>], plan: &Plan, rows: &Rows) -> Result<Rows> {
        let Plan { row_positions, cos_sin, attention: Attention { window, score_divisor, .. } } = plan;
        let row_positions: Vec<_> =
            row_positions.iter().map(|row| (&feeds[row.feed].cache.state[..], row.position)).collect();
        Ok(self.cpu.attend(
            self.heads,
            layer,
            &Queries { rows, cos_sin, row_positions: &row_positions, window: *window, score_divisor: *score_divisor },
        ))
    }

    /// Two products: rows that want every logit, and rows that want few, with only those panels.
    fn logits(&self, rows: &Rows, table: &Matrix, wanted: &[&LogitSelection]) -> Result<Vec<Logits>> {
        let mut logits = vec![Vec::new(); wanted.len()];
        let only = |row: usize| if let LogitSelection::Only(tokens) = wanted[row] { Some(tokens) } else { None };
        let (narrow, wide): (Vec<_>, Vec<_>) = (0..wanted.len()).partition(|&row| only(row).is_some());
        if !wide.is_empty() {
            let [all] = self.cpu.multiply(&rows.select(&wide), [table]);
            for (index, &row) in wide.iter().enumerate() {
                logits[row] = all.row(index)[..self.vocabulary].to_vec();
            }
        }
        if !narrow.is_empty() {
            let mut panels: Vec<_> =
                narrow.iter().filter_map(|&row| only(row)).flatten().map(|&token| token as usize / PANEL).collect();
            panels.sort_unstable();
            panels.dedup();
            let [some] = self.cpu.multiply_panels(&rows.select(&narrow), [(table, &panels)]);
            let column = |token: usize| panels.partition_point(|&panel| panel < token / PANEL) * PANEL + token % PANEL;
            for (index, &row) in narrow.iter().enumerate() {
                logits[row] =
                    only(row).into_iter().flatten().map(|&token| some.row(index)[column(token as usize)]).collect();
            }
        }
        Ok(logits.into_iter().enumerate().map(|(row, values)| Logits { values, tokens: only(row).cloned() }).collect())
    }

    fn pass_cost_in_rows(&self) -> f32 {
        self.cpu.kernel.rows_per_memory_pass()
    }

    fn recall(&self, tokens: &[u32]) -> Option<Self::State> {
        let (disk, key) = self.prompt_entry(tokens).filter(|(disk, key)| disk.has(key))?;
        let mut pages = vec![Page::new(self.heads); tokens.len().div_ceil(PAGE_POSITIONS)];
        disk.read(&key, pages.iter_mut().map(Page::bytes_mut).collect())?;
        Some(pages.into_iter().map(Arc::new).collect())
    }

    fn keep(&self, tokens: &[u32], pages: &Self::State) {
        if let Some((disk, key)) = self.prompt_entry(tokens) {
            // If it cannot be written, the next run computes it again.
            let _ = disk.write(&key, pages.len() * self.heads.page_bytes(), pages.iter().map(|page| Ok(page.bytes())));
        }
    }
}
