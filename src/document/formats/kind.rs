//! Tells a file's format by its content, since endings mislead: a bank's `.xls` is often a web page or a CSV file.

use super::{archive, text};
use crate::document::Format;
use anyhow::{Result, bail};
use file_format::{FileFormat, Kind};
use mail_parser::{MessageParser, MimeHeaders};
use memchr::memmem;
use office_oxide::cfb::CfbReader;
use regex::bytes::Regex;
use std::io::Cursor;
use std::sync::LazyLock;

/// How much of a file tells what kind of text it is.
pub const HEAD_BYTES: usize = 64 << 10;
const ZIP: &[u8] = b"PK\x03\x04";
const COMPOUND_FILE: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

/// The name of the first element, or of the doctype.
static ROOT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is-u)^(?:<\?.*?\?>\s*|<!--.*?-->\s*)*<(?:!doctype\s+)?([\w:.-]+)[\s>/]").expect("it is valid")
});

/// The format of a file that is text, from its first bytes. No parser of archives sees them.
pub fn of_head(head: &[u8], named: Format, is_forced: bool) -> Option<Format> {
    let is_packed = head.starts_with(ZIP) || head.starts_with(COMPOUND_FILE);
    if is_packed { None } else { of(head, named, is_forced).ok() }
}

/// `named` is the format by the file's name. If the user chose it, only a binary signature overrules it.
///
/// # Errors
/// If the file is of a kind that is not read.
pub fn of(bytes: &[u8], named: Format, is_forced: bool) -> Result<Format> {
    if bytes.starts_with(ZIP) {
        return of_package(bytes, named);
    }
    if bytes.starts_with(COMPOUND_FILE) {
        return of_compound_file(bytes, named);
    }
    let start = &bytes[..bytes.len().min(HEAD_BYTES)];
    let head = text::normalised(start)?;
    let is_binary = head.iter().take(1024).any(|byte| matches!(byte, 0..=8 | 14..=25));
    // Many signatures are a few letters, with which a text may start as well.
    match FileFormat::from_bytes(start) {
        _ if bytes.starts_with(b"%PDF-") => Ok(Format::Pdf),
        FileFormat::Postscript | FileFormat::EncapsulatedPostscript if !is_forced => refuse(FileFormat::Postscript),
        _ if !is_binary && is_forced => Ok(named),
        _ if !is_binary => of_text(head.trim_ascii_start(), named),
        FileFormat::JointPhotographicExpertsGroup
        | FileFormat::PortableNetworkGraphics
        | FileFormat::AnimatedPortableNetworkGraphics
        | FileFormat::TagImageFileFormat
        | FileFormat::Webp => Ok(Format::Picture),
        FileFormat::Zip => Ok(Format::Zip),
        FileFormat::PortableDocumentFormat => Ok(Format::Pdf),
        _ if bytes.starts_with(b"\x78\x9f\x3e\x22") => {
            bail!("it is a winmail.dat (TNEF) file, which is not read; open it in Outlook and save what it holds")
        }
        FileFormat::ArbitraryBinaryData | FileFormat::PlainText | FileFormat::Empty => Ok(named),
        _ if encoding_rs::Encoding::for_bom(bytes).is_some() || bytes.starts_with(b"{\\rtf") => {
            of_text(head.trim_ascii_start(), named)
        }
        other => refuse(other),
    }
}

fn refuse(kind: FileFormat) -> Result<Format> {
    let advice = match kind.kind() {
        _ if kind == FileFormat::Postscript => "; save it as PDF",
        _ if kind == FileFormat::Id3v2 => bail!("it is a sound file, which is not read; transcribe it first"),
        Kind::Image => "; save it as JPEG or PNG",
        Kind::Archive | Kind::Compressed | Kind::Package | Kind::Disk => "; unpack it first",
        Kind::Audio | Kind::Video => "; transcribe it first",
        Kind::Spreadsheet | Kind::Database => "; save it as XLSX or CSV",
        Kind::Executable | Kind::Font => "",
        _ => "; save it as PDF",
    };
    bail!("its kind, {} (.{}), is not read{advice}", kind.name(), kind.extension())
}

fn of_package(bytes: &[u8], named: Format) -> Result<Format> {
    let is_office = memmem::find(bytes, b"[Content_Types].xml").is_some();
    let is_named_package = matches!(named, Format::Docx | Format::Xlsx | Format::Pptx | Format::Odt | Format::Ods);
    Ok(match FileFormat::from_bytes(bytes) {
        FileFormat::OfficeOpenXmlDocument if is_office => Format::Docx,
        FileFormat::OfficeOpenXmlSpreadsheet if is_office => Format::Xlsx,
        FileFormat::OfficeOpenXmlPresentation if is_office => Format::Pptx,
        FileFormat::OpendocumentSpreadsheet | FileFormat::OpendocumentSpreadsheetTemplate => Format::Ods,
        FileFormat::OpendocumentText
        | FileFormat::OpendocumentTextTemplate
        | FileFormat::OpendocumentPresentation
        | FileFormat::OpendocumentPresentationTemplate
        | FileFormat::OpendocumentGraphics => Format::Odt,
        _ if named == Format::Zip => Format::Zip,
        _ if is_named_package && (is_office || memmem::find(bytes, b"content.xml").is_some()) => named,
        _ if memmem::find(bytes, b"Index/Document.iwa").is_some() => {
            bail!("it is from Pages, Numbers or Keynote, which is not read; export it as PDF, DOCX or XLSX")
        }
        FileFormat::Zip | FileFormat::ArbitraryBinaryData | FileFormat::PlainText => Format::Zip,
        other => return refuse(other),
    })
}

/// The streams tell the kind, since many programs leave the class id empty.
fn of_compound_file(bytes: &[u8], named: Format) -> Result<Format> {
    let Ok(file) = CfbReader::new(Cursor::new(bytes)) else { bail!("it is an Office file that is damaged or cut off") };
    let streams = [
        ("WordDocument", Format::Doc),
        ("Workbook", Format::Xls),
        ("Book", Format::Xls),
        ("PowerPoint Document", Format::Ppt),
        ("__properties_version1.0", Format::Msg),
    ];
    match streams.iter().find(|(name, _)| file.has_root_entry(name)) {
        Some((_, format)) => Ok(*format),
        None if file.has_root_entry("EncryptedPackage") => bail!(archive::PROTECTED),
        None if matches!(named, Format::Doc | Format::Xls | Format::Ppt | Format::Msg) => Ok(named),
        None => refuse(FileFormat::from_bytes(bytes)),
    }
}

fn of_text(head: &[u8], named: Format) -> Result<Format> {
    let holds = |text: &str| memmem::find(head, text.as_bytes()).is_some();
    if head.starts_with(b"{\\rtf") {
        return Ok(Format::Rtf);
    }
    if let Some(root) = ROOT.captures(head) {
        let first_tag = head.split(|&byte| byte == b'>').next().unwrap_or_default();
        let is_table = matches!(named, Format::Xls | Format::Xlsx | Format::Csv | Format::Doc | Format::Docx);
        match &*root[1].to_ascii_lowercase() {
            b"html" => return Ok(Format::Html),
            b"workbook" | b"ss:workbook" if holds(":office:spreadsheet") => return Ok(Format::Xls),
            b"office:document" if holds("opendocument.spreadsheet") => return Ok(Format::Ods),
            b"office:document" => return Ok(Format::Odt),
            b"w:worddocument" | b"pkg:package" => bail!("it is Word's XML, which is not read; save it as DOCX"),
            b"svg" if named != Format::Html => return refuse(FileFormat::ScalableVectorGraphics),
            _ if named == Format::Html => return Ok(Format::Html),
            b"head" | b"body" | b"meta" if named != Format::Xml => return Ok(Format::Html),
            b"table" | b"style" | b"div" | b"p" if is_table => return Ok(Format::Html),
            _ if head.starts_with(b"<?xml") || memmem::find(first_tag, b"xmlns").is_some() => return Ok(Format::Xml),
            _ => {}
        }
    }
    let first_line = head.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let has_separators =
        head.split(|&byte| byte == b'\n').filter(|line| line.iter().any(|byte| b"\t,;".contains(byte))).count() > 1;
    Ok(match named {
        Format::Eml | Format::Mhtml | Format::Mbox | Format::Jsonl => named,
        _ if archive::starts_mail(first_line) && (holds("\nFrom:") || holds("\nSubject:")) => Format::Mbox,
        _ if let Some(format) = of_mime(head) => format,
        Format::Xls | Format::Xlsx if has_separators => Format::Csv,
        Format::Msg if holds("From:") => Format::Eml,
        Format::Doc | Format::Rtf | Format::Msg => Format::Text,
        _ => named,
    })
}

/// A mail that needs no decoding stays the text that it is.
fn of_mime(head: &[u8]) -> Option<Format> {
    let name = head.split(|&byte| byte == b':').next()?;
    if name.len() > 60 || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return None;
    }
    let mail = MessageParser::default().parse_headers(head)?;
    let (kind, encoding) = (mail.content_type()?, mail.content_transfer_encoding().unwrap_or_default());
    let is_encoded = ["base64", "quoted-printable"].iter().any(|name| encoding.eq_ignore_ascii_case(name));
    match kind.subtype() {
        Some("related") if mail.to().is_none() => Some(Format::Mhtml),
        Some("plain") if !is_encoded => None,
        _ => (mail.mime_version().as_text().is_some() || mail.from().is_some()).then_some(Format::Eml),
    }
}
