//! A mail that Outlook saved: a compound file with a stream for each property (MS-OXMSG).

use super::archive::Member;
use super::context::Context;
use super::flow::Flow;
use super::{html, mail, parts, rtf, text};
use crate::document::{Document, Format};
use anyhow::{Context as _, Result, anyhow, ensure};
use encoding_rs::{Encoding, UTF_16LE};
use office_oxide::cfb::CfbReader;
use std::collections::BTreeSet;
use std::io::Cursor;

const MESSAGE_CLASS: u16 = 0x001a;
const SUBJECT: u16 = 0x0037;
const SUBMIT_TIME: u16 = 0x0039;
const REPLY_RECIPIENT_NAMES: u16 = 0x0050;
const TRANSPORT_HEADERS: u16 = 0x007d;
const RECIPIENT_TYPE: u16 = 0x0c15;
const SENDER_NAME: u16 = 0x0c1a;
const SENDER_ADDRESS: u16 = 0x0c1f;
const DELIVERY_TIME: u16 = 0x0e06;
const BODY: u16 = 0x1000;
const RTF_BODY: u16 = 0x1009;
const HTML_BODY: u16 = 0x1013;
const DISPLAY_NAME: u16 = 0x3001;
const ADDRESS: u16 = 0x3003;
const ATTACHMENT_DATA: u16 = 0x3701;
const SHORT_FILE_NAME: u16 = 0x3704;
const FILE_NAME: u16 = 0x3707;
const MIME_TYPE: u16 = 0x370e;
const CONTENT_ID: u16 = 0x3712;
const SMTP_ADDRESS: u16 = 0x39fe;
const INTERNET_CODE_PAGE: u16 = 0x3fde;
const MESSAGE_CODE_PAGE: u16 = 0x3ffd;
const SENDER_SMTP_ADDRESS: u16 = 0x5d01;

/// From 1601, where Windows counts from, to 1970.
const SECONDS_TO_UNIX_EPOCH: i64 = 11_644_473_600;

pub fn read(bytes: &[u8], context: &mut Context) -> Result<Document> {
    let file = CfbReader::new(Cursor::new(bytes)).context("it is damaged, or is not an Outlook mail")?;
    let mut store = Store { file, encoding: None };
    let document = store.read_mail("", context)?;
    ensure!(store.file.truncated_streams().is_empty(), "it is damaged or cut off");
    Ok(document)
}

/// A mail, a recipient and an attachment each have a folder, whose path is empty or ends in `/`.
struct Store<'a> {
    file: CfbReader<Cursor<&'a [u8]>>,
    /// That of texts which are not Unicode.
    encoding: Option<&'static Encoding>,
}

impl Store<'_> {
    fn stream(&mut self, folder: &str, property: u16, kind: u16) -> Option<Vec<u8>> {
        self.file.open_stream_by_path(&format!("{folder}__substg1.0_{property:04X}{kind:04X}")).ok()
    }

    fn bytes(&mut self, folder: &str, property: u16) -> Option<Vec<u8>> {
        self.stream(folder, property, 0x0102)
    }

    fn text(&mut self, folder: &str, property: u16) -> Option<String> {
        let text = match self.stream(folder, property, 0x001f) {
            Some(units) => UTF_16LE.decode(&units).0.into_owned(),
            None => self.stream(folder, property, 0x001e).map(|bytes| self.decode(&bytes))?,
        };
        let text = text.trim_end_matches('\0').replace("\r\n", "\n");
        (!text.trim().is_empty()).then_some(text)
    }

    fn decode(&self, bytes: &[u8]) -> String {
        let bytes = bytes.strip_suffix(b"\0").unwrap_or(bytes);
        crate::encoding::text_in(bytes, self.encoding).unwrap_or_else(|_| String::from_utf8_lossy(bytes)).into_owned()
    }

    /// Numbers and times share a stream, in records of 16 bytes after a header of 8, 24 or 32.
    fn number(&mut self, folder: &str, property: u16) -> Option<u64> {
        let stream = self.file.open_stream_by_path(&format!("{folder}__properties_version1.0")).ok()?;
        let header = if folder.is_empty() {
            32
        } else if folder.ends_with("000D/") {
            24
        } else {
            8
        };
        let record = stream.get(header..)?.chunks_exact(16).find(|record| record[2..4] == property.to_le_bytes())?;
        let value = u64::from_le_bytes(record[8..].try_into().ok()?);
        // The half that a 32-bit number leaves may hold anything.
        Some(if record[..2] == [3, 0] { value & 0xffff_ffff } else { value })
    }

    fn code_page(&mut self, folder: &str, property: u16) -> Option<&'static Encoding> {
        codepage::to_encoding_no_replacement(self.number(folder, property)?.try_into().ok()?)
    }

    fn folders(&self, folder: &str, prefix: &str) -> Vec<String> {
        let names = self.file.entries().iter().filter(|entry| entry.name.starts_with(prefix));
        let paths: BTreeSet<_> = names.map(|entry| format!("{folder}{}", entry.name)).collect();
        paths.into_iter().filter(|path| self.file.find_entry_by_path(path).is_some()).map(|path| path + "/").collect()
    }

    /// An address within Exchange is a path, which tells a reader nothing.
    fn person(&mut self, folder: &str, name: u16, addresses: [u16; 2]) -> Option<String> {
        let address =
            addresses.iter().filter_map(|&address| self.text(folder, address)).find(|text| text.contains('@'));
        let person = mail::person(self.text(folder, name).as_deref(), address.as_deref());
        (!person.is_empty()).then_some(person)
    }

    fn recipients(&mut self, folder: &str) -> [Option<String>; 3] {
        let mut lists = [const { Vec::new() }; 3];
        for recipient in self.folders(folder, "__recip_version1.0_") {
            let kind = self.number(&recipient, RECIPIENT_TYPE).map_or(1, |kind| kind & 3).max(1);
            lists[kind as usize - 1].extend(self.person(&recipient, DISPLAY_NAME, [SMTP_ADDRESS, ADDRESS]));
        }
        lists.map(|list| (!list.is_empty()).then(|| list.join(", ")))
    }

    fn headers(&mut self, folder: &str) -> mail::Headers {
        // A mail that came from outside keeps its headers, which have the sender's own time zone.
        let received = self.text(folder, TRANSPORT_HEADERS).unwrap_or_default();
        let received = mail_parser::MessageParser::default().parse_headers(&received);
        let [_, (_, reply_to), .., (_, date), _] = received.as_ref().map(mail::headers).unwrap_or_default();
        let time = self.number(folder, SUBMIT_TIME).or_else(|| self.number(folder, DELIVERY_TIME));
        let time = time
            .map(|ticks| mail_parser::DateTime::from_timestamp((ticks / 10_000_000) as i64 - SECONDS_TO_UNIX_EPOCH));
        let [to, cc, bcc] = self.recipients(folder);
        [
            ("From", self.person(folder, SENDER_NAME, [SENDER_SMTP_ADDRESS, SENDER_ADDRESS])),
            ("Reply-To", reply_to.or_else(|| self.text(folder, REPLY_RECIPIENT_NAMES))),
            ("To", to),
            ("Cc", cc),
            ("Bcc", bcc),
            ("Date", date.or(time.map(|time| time.to_rfc822()))),
            ("Subject", self.text(folder, SUBJECT)),
        ]
    }

    /// The formatted body, and its source.
    fn rich_body(&mut self, folder: &str) -> Result<(Flow, String)> {
        let encoding = self.code_page(folder, INTERNET_CODE_PAGE);
        let page = self.bytes(folder, HTML_BODY).map(|bytes| match encoding {
            Some(_) => crate::encoding::text_in(&bytes, encoding).map(String::from).map_err(|cause| anyhow!(cause)),
            None => text::of_markup(&bytes),
        });
        if let Some(page) = page.transpose()?.or_else(|| self.text(folder, HTML_BODY)) {
            return Ok((html::read(&page), page));
        }
        let Some(packed) = self.bytes(folder, RTF_BODY).filter(|packed| packed.len() > 16) else {
            return Ok(Default::default());
        };
        // The library fails on the wrong length that Outlook gives a body which it did not pack.
        let source = if &packed[8..12] == b"MELA" {
            packed[16..].to_vec()
        } else {
            compressed_rtf::decompress_rtf(&packed)?.chars().map(|byte| byte as u8).collect()
        };
        Ok((rtf::read(&source)?, String::from_utf8_lossy(&source).into_owned()))
    }

    fn read_mail(&mut self, folder: &str, context: &mut Context) -> Result<Document> {
        self.encoding =
            self.code_page(folder, MESSAGE_CODE_PAGE).or_else(|| self.code_page(folder, INTERNET_CODE_PAGE));
        let class = self.text(folder, MESSAGE_CLASS).unwrap_or_default().to_ascii_lowercase();
        ensure!(class != "ipm.note.smime", "{}", mail::ENCRYPTED);
        let mut plain = Flow::default();
        plain.paragraph(self.text(folder, BODY).unwrap_or_default().trim());
        // Outlook makes the plain body from the other, so it stands in if that is damaged.
        let (mut rich, source) = match self.rich_body(folder) {
            Err(_) if !plain.text().is_empty() => Default::default(),
            body => body?,
        };
        if !rich.text().trim().is_empty() {
            plain = Flow::default();
        }
        let mut document = mail::letter(&self.headers(folder), plain, rich);
        for attachment in self.folders(folder, "__attach_version1.0_") {
            let names = [FILE_NAME, SHORT_FILE_NAME, DISPLAY_NAME];
            let name = names.iter().find_map(|&name| self.text(&attachment, name)).unwrap_or("unnamed".into());
            let inner = format!("{attachment}__substg1.0_{ATTACHMENT_DATA:04X}000D/");
            if self.file.find_entry_by_path(&format!("{inner}__properties_version1.0")).is_some() {
                context.unpacked.add(1, 0)?;
                parts::attach_with(&mut document, &name, context, |context| self.read_mail(&inner, context));
                continue;
            }
            // A signed mail lies whole in its one attachment.
            let is_mail = self.text(&attachment, MIME_TYPE).is_some_and(|kind| kind.starts_with("multipart/"));
            let format = if is_mail { Format::Eml } else { Format::of(name.as_ref()) };
            let is_shown = self.text(&attachment, CONTENT_ID).is_some_and(|id| source.contains(&format!("cid:{id}")));
            let bytes =
                self.bytes(&attachment, ATTACHMENT_DATA).context("it is a link, or an object of another program");
            mail::attach_file(&mut document, Member { name, format, bytes }, is_shown, context)?;
        }
        Ok(document)
    }
}
