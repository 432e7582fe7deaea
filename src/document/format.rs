//! The kinds of file that are read.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// The whole input is one document
    Text,
    Jsonl,
    Csv,
    Tsv,
    Pdf,
    Docx,
    Html,
    Eml,
    /// JPEG, PNG, TIFF or WebP
    Picture,
    Xlsx,
    Xls,
    Ods,
    Doc,
    /// OpenDocument text or slides
    Odt,
    Rtf,
    Pptx,
    Ppt,
    Xml,
    Mhtml,
    /// A mail that Outlook saved
    Msg,
    Mbox,
    Zip,
}

impl Format {
    /// By the ending of a name.
    pub fn of(path: &Path) -> Self {
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "jsonl" | "ndjson" => Self::Jsonl,
            "csv" => Self::Csv,
            "tsv" => Self::Tsv,
            "pdf" => Self::Pdf,
            "docx" | "docm" | "dotx" => Self::Docx,
            "html" | "htm" | "xhtml" => Self::Html,
            "eml" => Self::Eml,
            "jpg" | "jpeg" | "png" | "tif" | "tiff" | "webp" => Self::Picture,
            "xlsx" | "xlsm" | "xlsb" | "xltx" => Self::Xlsx,
            "xls" => Self::Xls,
            "ods" | "fods" => Self::Ods,
            "doc" => Self::Doc,
            "odt" | "fodt" | "odp" | "fodp" => Self::Odt,
            "rtf" => Self::Rtf,
            "pptx" | "pptm" | "ppsx" => Self::Pptx,
            "ppt" | "pps" => Self::Ppt,
            "xml" => Self::Xml,
            "mhtml" | "mht" => Self::Mhtml,
            "msg" => Self::Msg,
            "mbox" | "mbx" => Self::Mbox,
            "zip" => Self::Zip,
            _ => Self::Text,
        }
    }

    /// Whether it is read line by line, and each line or row may be a document.
    pub fn has_rows(self) -> bool {
        matches!(self, Self::Jsonl | Self::Csv | Self::Tsv)
    }

    /// Whether it may hold several documents.
    pub fn has_many(self) -> bool {
        self.has_rows() || matches!(self, Self::Xlsx | Self::Xls | Self::Ods | Self::Mbox | Self::Zip)
    }
}
