//! Result lines, and where they go.

use anyhow::{Context, Result, ensure};
use formwork::{Failure, Usage, json_line};
use serde::Serialize;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Output {
    /// Write the result lines to this file
    #[arg(short = 'o', long = "output", value_name = "OUT")]
    pub path: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    overwrite: bool,
}

impl Output {
    /// Fails if writing to a path would lose what is there.
    pub fn check(&self, path: Option<&Path>) -> Result<()> {
        let occupied = path.filter(|path| path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0));
        ensure!(
            self.overwrite || occupied.is_none(),
            "{} exists; pass --overwrite to replace it",
            occupied.unwrap_or(Path::new("")).display()
        );
        Ok(())
    }

    pub fn create(&self, path: &Path) -> Result<Box<dyn Write>> {
        self.check(Some(path))?;
        Ok(Box::new(std::fs::File::create(path).with_context(|| format!("cannot write {}", path.display()))?))
    }

    pub fn open(&self) -> Result<Box<dyn Write>> {
        self.path.as_deref().map_or(Ok(Box::new(std::io::stdout())), |path| self.create(path))
    }
}

pub fn failure_line(id: &(impl Serialize + ?Sized), error: &Failure) -> String {
    #[derive(Serialize)]
    struct Line<'a, Id: ?Sized> {
        id: &'a Id,
        ok: bool,
        error: &'a Failure,
        #[serde(skip_serializing_if = "Option::is_none")]
        usage: Option<Usage>,
    }
    json_line(&Line { id, ok: false, error, usage: Some(error.usage).filter(|usage| usage.total() > 0) }) + "\n"
}
