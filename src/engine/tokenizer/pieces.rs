//! SentencePiece's BPE, as GGUF holds it: the neighbours that make the best-scored piece merge first.
//!
//! A list of ranked merges cannot stand in for it, since pieces with equal scores merge from the left.

use anyhow::{Context, Result};
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

pub struct PieceScores {
    /// By token.
    pub scores: Vec<f32>,
    /// Whether a space is put before every passage.
    pub leading_space: bool,
}

pub struct Pieces {
    /// Each piece's score, as an integer of the same order, and its token.
    pieces: HashMap<String, (i32, u32)>,
    leading_space: bool,
}

impl Pieces {
    pub fn new(vocabulary: &Value, PieceScores { scores, leading_space }: PieceScores) -> Result<Self> {
        let entry = |(piece, token): (&String, &Value)| {
            let token = token.as_u64()? as u32;
            let magnitude = scores.get(token as usize)?.abs().to_bits() as i32;
            Some((piece.clone(), (if scores[token as usize] < 0.0 { -magnitude } else { magnitude }, token)))
        };
        let pieces = vocabulary.as_object().into_iter().flatten().map(entry).collect::<Option<_>>();
        Ok(Self { pieces: pieces.context("some of its tokens have no score")?, leading_space })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let text = [if self.leading_space { " " } else { "" }, text].concat().replace(' ', "▁");
        // A symbol is known by its first byte. One that was merged into its neighbour has no end.
        let (mut ends, mut start_before) = (vec![None; text.len() + 1], vec![None; text.len() + 1]);
        for (start, character) in text.char_indices() {
            let end = start + character.len_utf8();
            (ends[start], start_before[end]) = (Some(end), Some(start));
        }
        let merge_at = |start: usize, ends: &[Option<usize>]| {
            let end = ends[ends[start]?]?;
            Some((self.pieces.get(&text[start..end])?.0, Reverse(start), end))
        };
        let mut merges: BinaryHeap<_> = (0..text.len()).filter_map(|start| merge_at(start, &ends)).collect();
        while let Some((_, Reverse(start), end)) = merges.pop() {
            if let Some(middle) = ends[start].filter(|&middle| ends[middle] == Some(end)) {
                (ends[start], ends[middle], start_before[end]) = (Some(end), None, Some(start));
                merges
                    .extend(start_before[start].into_iter().chain([start]).filter_map(|start| merge_at(start, &ends)));
            }
        }

        let mut tokens = Vec::new();
        for symbol in ends.iter().enumerate().filter_map(|(start, end)| Some(&text[start..(*end)?])) {
            match self.pieces.get(symbol) {
                Some(&(_, token)) => tokens.push(token),
                None => {
                    for byte in symbol.bytes() {
                        tokens.push(self.pieces.get(&format!("<0x{byte:02X}>")).context("a byte has no token")?.1);
                    }
                }
            }
        }
        Ok(tokens)
    }
}
