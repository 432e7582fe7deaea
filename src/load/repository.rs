//! The models in a Hugging Face repository: one of safetensors, or a GGUF file for each quantisation.

use super::folder::Files;
use super::gguf;
use crate::hub::Repository;
use anyhow::{Context, Result, ensure};
use std::io::Read;
use std::path::{Path, PathBuf};

impl Files for Repository {
    fn existing(&self, name: &str) -> Option<PathBuf> {
        Repository::existing(self, name)
    }

    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        Repository::find(self, name)
    }

    fn find_optional(&self, name: &str) -> Result<Option<PathBuf>> {
        Repository::find_optional(self, name)
    }
}

/// The names of the parts of the GGUF model of a quantisation, such as `Q4_K_M`.
pub fn gguf_parts(repository: &Repository, quantisation: &str) -> Result<Vec<String>> {
    // Of a split model, one cached part names all the others.
    if let Some(parts) = choose_gguf(&repository.cached_files(), quantisation) {
        return Ok(parts);
    }
    let mut names = repository.files()?;
    names.retain(|name| name.ends_with(".gguf"));
    ensure!(!names.is_empty(), "it has no GGUF files; leave out `:{quantisation}`");
    choose_gguf(&names, quantisation)
        .with_context(|| format!("it has no {quantisation} file, but only {}", names.join(", ")))
}

/// Removes the model of one quantisation, or else the safetensors model, and returns the bytes freed.
pub fn remove(repository: &Repository, quantisation: Option<&str>) -> Result<u64> {
    let mut names = repository.cached_files();
    // A partial download has no name yet, so any that could be another model's stays.
    match quantisation {
        Some(quantisation) => {
            repository.remove(&choose_gguf(&names, quantisation).context("it is not downloaded")?, |_| true)
        }
        None => {
            names.retain(|name| !name.ends_with(".gguf"));
            repository.remove(&names, starts_as_gguf)
        }
    }
}

fn starts_as_gguf(path: &Path) -> bool {
    let mut start = [0; 4];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && &start == b"GGUF"
}

/// The shortest name that ends in the quantisation. `UD-Q6_K` is another quantisation than `Q6_K`.
fn choose_gguf(names: &[String], quantisation: &str) -> Option<Vec<String>> {
    let is_wanted = |name: &&String| {
        let first = gguf::parts(name).swap_remove(0).to_lowercase().replace("fp16", "f16");
        let stem = first.split("-00001-of-").next().unwrap_or_default().trim_end_matches(".gguf");
        let before = stem.strip_suffix(&quantisation.to_lowercase().replace("fp16", "f16"));
        name.ends_with(".gguf")
            && !first.contains("mmproj")
            && before.is_some_and(|before| {
                let mut words = before.rsplit(['-', '.', '_', '/']);
                words.next() == Some("") && words.next() != Some("ud")
            })
    };
    names.iter().filter(is_wanted).min_by_key(|name| (name.len(), *name)).map(|name| gguf::parts(name))
}
