//! Masks and ranks the logits where they are computed, so that only a few of them are copied back.
//!
//! candle cannot sort a row as long as a vocabulary. But the likeliest `n` tokens lie in the `n` blocks
//! with the highest peaks, so the device finds each block's peak and then gives up only those blocks.

use super::TensorBackend;
use crate::model::lm::{LogitSelection, Logits};
use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

/// The tokens of one word of a mask.
const BLOCK: usize = u32::BITS as usize;

impl TensorBackend {
    pub fn fetch(&self, logits: &Tensor, wanted: &[&LogitSelection]) -> Result<Vec<Logits>> {
        let vocabulary = logits.dim(1)?;
        let mut likeliest = self.likeliest(logits, wanted)?.into_iter();
        let tokens = wanted.iter().map(|wanted| match wanted {
            LogitSelection::All => (0..vocabulary as u32).collect(),
            LogitSelection::Only(tokens) => tokens.clone(),
            LogitSelection::Likeliest { .. } => likeliest.next().unwrap_or_default(),
        });
        let tokens: Vec<Vec<_>> = tokens.collect();
        ensure!(
            tokens.iter().flatten().all(|&token| (token as usize) < vocabulary),
            "the tokenizer has tokens that the model lacks"
        );
        let cells = tokens
            .iter()
            .enumerate()
            .flat_map(|(row, tokens)| tokens.iter().map(move |&token| row * vocabulary + token as usize));
        let values = logits.flatten_all()?.index_select(&self.indices(cells)?, 0)?.to_dtype(DType::F32)?;
        let mut values = values.to_vec1()?.into_iter();
        Ok(tokens
            .into_iter()
            .map(|tokens| Logits { values: values.by_ref().take(tokens.len()).collect(), tokens: Some(tokens) })
            .collect())
    }

    /// For each row that wants its likeliest tokens, the allowed ones of its best blocks, in order.
    fn likeliest(&self, logits: &Tensor, wanted: &[&LogitSelection]) -> Result<Vec<Vec<u32>>> {
        let (vocabulary, mut rows, mut counts, mut words) = (logits.dim(1)?, Vec::new(), Vec::new(), Vec::new());
        let blocks = vocabulary.div_ceil(BLOCK);
        for (row, wanted) in wanted.iter().enumerate() {
            if let LogitSelection::Likeliest { count, mask } = wanted {
                rows.push(row);
                counts.push(blocks.min(*count));
                words.extend(
                    (0..blocks)
                        .map(|block| mask.as_ref().map_or(u32::MAX, |mask| mask.get(block).copied().unwrap_or(0))),
                );
                words[rows.len() * blocks - 1] &= u32::MAX >> (blocks * BLOCK - vocabulary);
            }
        }
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        // A byte of a mask is looked up as what to add to its eight logits.
        let penalty = |cell: usize| if (cell / 8) >> (cell % 8) & 1 == 1 { 0.0 } else { f32::NEG_INFINITY };
        let table =
            Tensor::from_iter((0..256 * 8).map(penalty), &self.device)?.to_dtype(self.precision)?.reshape((256, 8))?;
        let bytes = Tensor::from_iter(words.iter().flat_map(|word| word.to_le_bytes()), &self.device)?;
        let padded = logits.index_select(&self.indices(rows)?, 0)?.pad_with_zeros(1, 0, blocks * BLOCK - vocabulary)?;
        let masked = (padded.reshape(((), 8))? + table.index_select(&bytes, 0)?)?;
        let peaks: Vec<f32> = masked.reshape(((), BLOCK))?.max(1)?.to_dtype(DType::F32)?.to_vec1()?;

        let best_tokens = |((peaks, words), count): ((&[f32], &[u32]), usize)| {
            let mut best: Vec<_> = (0..blocks).collect();
            best.select_nth_unstable_by(count - 1, |&a, &b| peaks[b].total_cmp(&peaks[a]).then(a.cmp(&b)));
            best[..count].sort_unstable();
            let tokens = best[..count].iter().flat_map(|block| block * BLOCK..(block + 1) * BLOCK);
            tokens.filter(|token| words[token / BLOCK] >> (token % BLOCK) & 1 == 1).map(|token| token as u32).collect()
        };
        Ok(peaks.chunks(blocks).zip(words.chunks(blocks)).zip(counts).map(best_tokens).collect())
    }
}
