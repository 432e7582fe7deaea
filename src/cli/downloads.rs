//! Shows the downloads of language and OCR models.

use formwork::{Download, OnDownload};
use indicatif::{DecimalBytes, HumanDuration, ProgressBar, ProgressStyle};
use std::io::Write;
use std::sync::Mutex;

/// Smaller files are downloaded without a word.
const ANNOUNCED_BYTES: u64 = 10_000_000;

/// Announces large downloads on standard error, with a bar on a terminal.
pub fn download_bar() -> OnDownload {
    let bar = Mutex::new(ProgressBar::hidden());
    OnDownload::new(move |step| {
        let mut bar = bar.lock().unwrap();
        match step {
            Download::Started { repository, file, folder, bytes, resumed_at } if bytes >= ANNOUNCED_BYTES => {
                let (size, folder) = (DecimalBytes(bytes), folder.display());
                let _ = writeln!(std::io::stderr(), "Downloading {file} of {repository} ({size}) to {folder}");
                let style =
                    ProgressStyle::with_template("{wide_bar} {decimal_bytes} at {decimal_bytes_per_sec}, {eta} left");
                *bar = ProgressBar::new(bytes).with_style(style.expect("it is valid")).with_position(resumed_at);
            }
            Download::Received { bytes } => bar.set_position(bytes),
            Download::Ended => std::mem::replace(&mut *bar, ProgressBar::hidden()).finish_and_clear(),
            Download::Waiting { pause } => {
                let _ = writeln!(std::io::stderr(), "Hugging Face is busy; trying again in {}", HumanDuration(pause));
            }
            _ => {}
        }
    })
}
