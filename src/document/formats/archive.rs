//! The files within a zip archive or a mailbox.

use super::context::Context;
use crate::document::files::is_hidden;
use crate::document::lines::LineFeeds;
use crate::document::{Format, MAX_DOCUMENT_BYTES};
use anyhow::{Context as _, Result, anyhow, ensure};
use regex::bytes::Regex;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;
use zip::result::ZipError;

pub const PROTECTED: &str = "it is protected by a password; save a copy without one";
/// For all the archives and attachments within one file.
const MAX_MEMBERS: usize = 100_000;
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

pub type Archive<'a> = zip::ZipArchive<Cursor<&'a [u8]>>;

/// How much has been unpacked from the file that is being read.
#[derive(Default)]
pub struct Unpacked {
    members: usize,
    bytes: u64,
}

impl Unpacked {
    /// Counts files that are about to be unpacked, unless they are past a limit.
    pub fn add(&mut self, members: usize, bytes: u64) -> Result<()> {
        let (members, bytes) = (self.members + members, self.bytes.saturating_add(bytes));
        ensure!(members <= MAX_MEMBERS, "it holds more than the limit of {MAX_MEMBERS} files; unpack it first");
        let limit = MAX_UNPACKED_BYTES >> 30;
        ensure!(bytes <= MAX_UNPACKED_BYTES, "it unpacks to more than the limit of {limit} GB; unpack it first");
        *self = Self { members, bytes };
        Ok(())
    }
}

pub struct Member {
    pub name: String,
    /// By its name.
    pub format: Format,
    pub bytes: Result<Vec<u8>>,
}

pub fn open(bytes: &[u8]) -> Result<Archive<'_>> {
    zip::ZipArchive::new(Cursor::new(bytes)).context("it is damaged or cut off")
}

pub fn unpack_named(archive: &mut Archive, name: &str) -> Result<Vec<u8>> {
    unpack(archive, archive.index_for_name(name).with_context(|| format!("it has no {name}"))?)
}

fn unpack(archive: &mut Archive, index: usize) -> Result<Vec<u8>> {
    ensure!(!archive.by_index_raw(index)?.encrypted(), "{PROTECTED}");
    let member = archive.by_index(index).map_err(|error| match error {
        ZipError::CompressionMethodNotSupported(_) | ZipError::UnsupportedArchive(_) => {
            anyhow!("it is packed by another method than Deflate; unpack it first")
        }
        error => error.into(),
    })?;
    let size = member.size();
    ensure!(size <= MAX_DOCUMENT_BYTES, "it is larger than the limit of {} MB", MAX_DOCUMENT_BYTES >> 20);
    // The limits go by the size that the archive states, so a member is held to it.
    crate::read_bytes(member, size).map_err(|_| anyhow!("it is damaged"))
}

/// Calls `take` with each file of a zip archive, in the order of their names, or with each mail of a mailbox.
pub fn for_each_member(
    format: Format,
    bytes: &[u8],
    context: &mut Context,
    mut take: impl FnMut(Member, &mut Context) -> Result<()>,
) -> Result<()> {
    if format == Format::Mbox {
        return mails(bytes).try_for_each(|mail| context.unpacked.add(1, 0).and_then(|()| take(mail, context)));
    }
    let (mut archive, mut files, mut size) = (open(bytes)?, Vec::new(), 0);
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index)?;
        // macOS writes names in UTF-8 without saying so.
        let name = str::from_utf8(member.name_raw()).map(str::to_owned).or_else(|_| member.name().map(String::from))?;
        let name = name.replace('\\', "/");
        let is_skipped =
            name.split('/').any(|step| step == "__MACOSX" || (is_hidden(step) && !matches!(step, "." | "..")));
        if !name.ends_with('/') && !member.is_symlink() && !is_skipped {
            size += if member.size() > MAX_DOCUMENT_BYTES { 0 } else { member.size() };
            files.push((name, index));
        }
    }
    ensure!(!files.is_empty(), "it holds no files");
    context.unpacked.add(files.len(), size)?;
    files.sort();
    for (name, index) in files {
        take(Member { format: Format::of(name.as_ref()), name, bytes: unpack(&mut archive, index) }, context)?;
    }
    Ok(())
}

/// Whether a line starts a mail in a mailbox. It must hold a time, since not all programs guard a `From ` in a body.
pub fn starts_mail(line: &[u8]) -> bool {
    static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^From (\S* .*\w{3} .*\d\d?:\d\d.*\d{4}|\S+@\S+|-|MAILER-DAEMON)[^\n]{0,30}(\n|$)")
            .expect("it is valid")
    });
    line.starts_with(b"From ") && SEPARATOR.is_match(line)
}

/// The mails of a mailbox of any size, named by their numbers.
pub fn mails(mailbox: impl Read) -> impl Iterator<Item = Member> {
    let (mut lines, mut has_ended) = (BufReader::new(LineFeeds::new(crate::decoded(mailbox))), false);
    let next_mail = move || -> Option<Result<Vec<u8>>> {
        let (mut mail, mut line) = (Vec::new(), Vec::new());
        while !has_ended {
            line.clear();
            let read = lines.by_ref().take(MAX_DOCUMENT_BYTES).read_until(b'\n', &mut line);
            has_ended = !matches!(read, Ok(1..));
            if let Err(error) = read {
                return Some(Err(error.into()));
            }
            if !has_ended && !starts_mail(&line) {
                let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
                if mail.len() as u64 <= MAX_DOCUMENT_BYTES {
                    mail.extend(&line[usize::from(quotes > 0 && line[quotes..].starts_with(b"From "))..]);
                }
            } else if !mail.trim_ascii().is_empty() {
                return Some(crate::read_bytes(&mail[..], MAX_DOCUMENT_BYTES).map_err(Into::into));
            }
        }
        None
    };
    let mails = std::iter::from_fn(next_mail);
    (1..).zip(mails).map(|(number, bytes): (u64, _)| Member { name: number.to_string(), format: Format::Eml, bytes })
}
