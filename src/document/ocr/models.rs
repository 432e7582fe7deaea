//! Where the two networks and the alphabet are.

use crate::hub::{OnDownload, Repository};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use yaml_rust2::YamlLoader;

const DETECTOR: &str = "PaddlePaddle/PP-OCRv6_small_det_onnx";
const RECOGNISER: &str = "PaddlePaddle/PP-OCRv6_small_rec_onnx";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelFiles {
    pub detector: PathBuf,
    pub recogniser: PathBuf,
}

impl ModelFiles {
    /// PP-OCRv6 small, from the cache or else the hub.
    pub fn download(on_download: &OnDownload) -> Result<Self> {
        let fetch = || -> Result<Self> {
            let [detector, recogniser] =
                [DETECTOR, RECOGNISER].map(|name| Repository::new(name).with_progress(on_download.clone()));
            recogniser.require("inference.yml")?;
            Ok(Self {
                detector: detector.require("inference.onnx")?,
                recogniser: recogniser.require("inference.onnx")?,
            })
        };
        fetch().map_err(|cause| {
            anyhow!(
                "the OCR models could not be downloaded ({cause:#}); try again, or put {DETECTOR} and {RECOGNISER} \
                 from Hugging Face in a folder, and name that as the OCR folder"
            )
        })
    }

    /// Baidu has `…_det_onnx/inference.onnx` and `…_rec_onnx/inference.onnx`, and RapidOCR has `…_det_….onnx` and
    /// `…_rec_….onnx` side by side.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let name = folder.display();
        ensure!(folder.is_dir(), "the OCR folder {name} does not exist");
        let entries = walkdir::WalkDir::new(folder).max_depth(2).follow_links(true).sort_by_file_name();
        let mut networks: Vec<PathBuf> = entries.into_iter().flatten().map(walkdir::DirEntry::into_path).collect();
        networks.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")));
        let find = |mark: &str, role: &str| {
            let is_marked = |path: &&PathBuf| {
                let inner = path.strip_prefix(folder).unwrap_or(path).to_string_lossy().to_lowercase();
                inner.split(|character: char| !character.is_alphanumeric()).any(|word| word.starts_with(mark))
            };
            match networks.iter().filter(is_marked).collect::<Vec<_>>()[..] {
                [path] => Ok(path.clone()),
                [] => {
                    bail!("the OCR folder {name} has no {role}: an ONNX file with `{mark}` in its name or its folder's")
                }
                [first, second, ..] => {
                    bail!("the OCR folder has more than one {role}: {} and {}", first.display(), second.display())
                }
            }
        };
        Ok(Self { detector: find("det", "detector")?, recogniser: find("rec", "recogniser")? })
    }
}

/// RapidOCR keeps it in the recogniser's metadata, and Baidu in a file beside the recogniser.
pub fn alphabet(files: &ModelFiles, metadata: &rten::ModelMetadata) -> Result<Vec<String>> {
    if let Some(characters) = metadata.get("character") {
        return Ok(characters.lines().map(str::to_owned).collect());
    }
    let path = files.recogniser.with_extension("yml");
    let settings = std::fs::read_to_string(&path).map_err(anyhow::Error::from);
    settings
        .and_then(|settings| alphabet_in(&settings))
        .with_context(|| format!("the OCR recogniser needs its alphabet from {}", path.display()))
}

fn alphabet_in(settings: &str) -> Result<Vec<String>> {
    let settings = YamlLoader::load_from_str(settings)?;
    let list = settings.first().and_then(|settings| settings["PostProcess"]["character_dict"].as_vec());
    let characters = list.and_then(|list| list.iter().map(|item| item.as_str().map(str::to_owned)).collect());
    characters.context("it has no list of characters at PostProcess.character_dict")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_alphabet_is_read_as_pyyaml_writes_it() {
        let settings = "PostProcess:\n  name: CTCLabelDecode\n  character_dict:\n  - '!'\n  - '\"'\n  - $\n  - ''''\n  \
                        - +\n  - .\n  - \\\n  - '0'\n  - '~'\n  - n\n  - \u{3000}\n  - \"\\U0001F6C5\"\n";
        assert_eq!(super::alphabet_in(settings).unwrap().concat(), "!\"$'+.\\0~n\u{3000}🛅");
        assert!(super::alphabet_in("PostProcess:\n  name: DBPostProcess\n").is_err());
    }
}
