//! The flags that name inputs.

use formwork::document::{Format, Inputs};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Files, folders, or - for standard input, which is the default
    #[arg(value_name = "INPUT")]
    pub paths: Vec<PathBuf>,
    /// How to read the inputs, whatever their names end in
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
}

impl InputArgs {
    pub fn named(&self) -> Inputs {
        Inputs { paths: self.paths.clone(), format: self.input_format }
    }

    pub fn or_standard_input(&self) -> Inputs {
        if self.paths.is_empty() { Inputs { paths: vec!["-".into()], ..self.named() } } else { self.named() }
    }
}
