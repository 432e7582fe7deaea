//! How a program hears of downloads.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// A step of a download. Files come one after another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Download<'a> {
    /// `resumed_at` bytes are there from an earlier run.
    Started { repository: &'a str, file: &'a str, folder: &'a Path, bytes: u64, resumed_at: u64 },
    /// How many of the file's bytes are there now.
    Received { bytes: u64 },
    /// The file that started last is whole, or has failed.
    Ended,
    /// The hub is busy, and is asked again after this pause.
    Waiting { pause: Duration },
}

/// A callback for [`Download`]s. The default does nothing.
#[derive(Clone)]
pub struct OnDownload(Arc<dyn Fn(Download) + Send + Sync>);

impl OnDownload {
    pub fn new(callback: impl Fn(Download) + Send + Sync + 'static) -> Self {
        Self(Arc::new(callback))
    }

    pub(super) fn report(&self, step: Download) {
        (self.0)(step);
    }
}

impl Default for OnDownload {
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl std::fmt::Debug for OnDownload {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("OnDownload")
    }
}
