//! An e-mail: who wrote to whom, when and about what, then its body, and then its attachments.

use super::archive::Member;
use super::context::Context;
use super::flow::Flow;
use super::{html, parts, text};
use crate::Warning;
use crate::document::{Document, Format};
use anyhow::{Context as _, Result, ensure};
use mail_parser::decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode};
use mail_parser::{Addr, Address, Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use std::borrow::Cow;
use std::collections::HashSet;

/// Parts that vouch for a mail, or say it again for some device.
const UNSEEN_TYPES: [&str; 7] =
    ["pkcs7-signature", "x-pkcs7-signature", "pgp-signature", "pgp-keys", "applefile", "x-amp-html", "watch-html"];
pub const ENCRYPTED: &str =
    "it is encrypted, or sealed with its signature; open it in a mail program and save it again";

/// The headers that a reader is shown, by name.
pub type Headers = [(&'static str, Option<String>); 7];

/// Only a mail that was saved as text is decoded and given line feeds, since an attachment may be raw bytes.
fn source(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let is_as_sent = bytes.contains(&b'\n') && encoding_rs::Encoding::for_bom(bytes).is_none();
    Ok(if is_as_sent { bytes.into() } else { text::normalised(bytes)?.into() })
}

fn parse(source: &[u8]) -> Result<Message<'_>> {
    MessageParser::default().parse(source.trim_ascii_start()).context("it is not an e-mail")
}

pub fn headers(mail: &Message) -> Headers {
    [
        ("From", mail.from().map(people)),
        ("Reply-To", mail.reply_to().filter(|&address| mail.from() != Some(address)).map(people)),
        ("To", mail.to().map(people)),
        ("Cc", mail.cc().map(people)),
        ("Bcc", mail.bcc().map(people)),
        ("Date", mail.header_raw("Date").map(|date| date.trim().to_owned())),
        ("Subject", mail.subject().map(str::to_owned)),
    ]
}

pub fn read(bytes: &[u8], context: &mut Context) -> Result<Document> {
    let source = source(bytes)?;
    let mail = parse(&source)?;
    let headers = headers(&mail);
    ensure!(
        headers.iter().any(|(_, value)| value.is_some()) || mail.content_type().is_some(),
        "it has none of an e-mail's headers; to read it as it stands, set the input format to text"
    );
    ensure!(!matches!(subtype(mail.root_part()), "encrypted" | "pkcs7-mime" | "x-pkcs7-mime"), "{ENCRYPTED}");

    let rich = (mail.html_body != mail.text_body).then(|| body(&mail, &mail.html_body));
    let mut document = letter(&headers, body(&mail, &mail.text_body), rich.unwrap_or_default());
    let is_seen = |part: &MessagePart| !UNSEEN_TYPES.contains(&subtype(part));
    let is_damaged = mail.parts.iter().any(|part| part.is_encoding_problem && is_seen(part));
    if is_damaged || document.text.contains(char::REPLACEMENT_CHARACTER) {
        let cause = "the mail is cut off or wrongly encoded, so a part of it may be missing";
        document.warnings.push(Warning::unread(cause));
    }
    let bodies: HashSet<_> = mail.text_body.iter().chain(&mail.html_body).collect();
    for (index, part) in (0..).zip(&mail.parts) {
        let is_body = part.is_text() && bodies.contains(&index);
        if !is_body && !part.is_multipart() && is_seen(part) {
            attach(&mut document, &mail, part, context)?;
        }
    }
    Ok(document)
}

/// A page that was saved as one file. Its pictures and style sheets are left out.
pub fn read_page(bytes: &[u8]) -> Result<Document> {
    let source = source(bytes)?;
    let page = parse(&source)?;
    let pages: Vec<_> =
        (0..).zip(&page.parts).filter(|(_, part)| part.is_text_html()).map(|(index, _)| index).collect();
    ensure!(!pages.is_empty(), "it holds no web page");
    let mut document = body(&page, &pages).into_document();
    if page.parts.iter().any(|part| part.is_encoding_problem) {
        document.warnings.push(Warning::unread("the file is cut off, so a part of it may be missing"));
    }
    Ok(document)
}

/// The headers, and a body that may be there both as plain text and as a page.
pub fn letter(headers: &Headers, plain: Flow, rich: Flow) -> Document {
    let lines = headers.iter().filter_map(|(name, value)| Some(format!("{name}: {}\n", value.as_ref()?)));
    let mut flow = Flow::default();
    flow.paragraph(&lines.collect::<String>());
    flow.blank_line();
    flow.append(fuller(plain, rich));
    let mut document = flow.into_document();
    if document.text.contains("-----BEGIN PGP MESSAGE-----") {
        document.warnings.push(Warning::unread("a part of the mail is encrypted, and was not read"));
    }
    document
}

/// The two should say the same, but a plain part may only say to look at the other, and at any length.
fn fuller(plain: Flow, rich: Flow) -> Flow {
    let words = |text: &str| -> Vec<String> {
        let without_links = text.split_whitespace().filter(|word| !word.contains("://"));
        let words = without_links.flat_map(|word| word.split(|character: char| !character.is_alphanumeric()));
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let mut both = [plain, rich].map(|mut flow| (words(&flow.text()), flow));
    // A table is worth a few words less.
    both.sort_by_key(|(words, flow)| std::cmp::Reverse(words.concat().len() * if flow.has_table() { 5 } else { 4 }));
    let [(long_words, mut long), (short_words, short)] = both;
    let known: HashSet<_> = long_words.iter().collect();
    let is_mostly_new = |words: &[String]| 2 * words.iter().filter(|word| !known.contains(word)).count() > words.len();
    long.blank_line();
    if is_mostly_new(&short_words) {
        long.append(short);
        return long;
    }
    // Only the lines that say something new, or a list would be read twice.
    for line in short.into_document().text.lines() {
        let words = words(line);
        if is_mostly_new(&words) || words.iter().any(|word| !known.contains(word) && word.contains(char::is_numeric)) {
            long.paragraph(line);
        }
    }
    long
}

pub fn person(name: Option<&str>, address: Option<&str>) -> String {
    match (name, address) {
        (Some(name), Some(address)) if name != address => format!("{name} <{address}>"),
        (name, address) => name.or(address).unwrap_or_default().to_owned(),
    }
}

fn people(address: &Address) -> String {
    address.iter().map(|one: &Addr| person(one.name(), one.address())).collect::<Vec<_>>().join(", ")
}

fn subtype<'a>(part: &'a MessagePart) -> &'a str {
    part.content_type().and_then(|kind| kind.subtype()).unwrap_or_default()
}

fn parameter(part: &MessagePart, name: &str) -> String {
    part.content_type().and_then(|kind| kind.attribute(name)).unwrap_or_default().to_ascii_lowercase()
}

/// A part as a file would hold it. A text is turned into UTF-8, unless its charset is missing or wrong.
fn contents<'a>(mail: &'a Message, part: &'a MessagePart) -> Cow<'a, [u8]> {
    let as_sent = || {
        let raw = mail.raw_message.get(part.offset_body as usize..part.offset_end as usize)?;
        match part.encoding {
            Encoding::None => Some(raw.to_vec()),
            Encoding::QuotedPrintable => quoted_printable_decode(raw),
            Encoding::Base64 => base64_decode(raw),
        }
    };
    // A part that lacks the blank line before its text has its first paragraph taken for headers.
    if part.headers.is_empty()
        && part.is_text()
        && let Some(whole) = mail.raw_message.get(part.offset_header as usize..part.offset_end as usize)
    {
        return whole.into();
    }
    if let PartType::Text(text) | PartType::Html(text) = &part.body
        && !text.is_ascii()
        && let Some(bytes) = as_sent()
        && (text.contains([char::REPLACEMENT_CHARACTER, '\0']) || (!bytes.is_ascii() && str::from_utf8(&bytes).is_ok()))
    {
        return bytes.into();
    }
    part.contents().into()
}

fn body(mail: &Message, indices: &[u32]) -> Flow {
    let mut flow = Flow::default();
    for part in indices.iter().filter_map(|&index| mail.part(index)).filter(|part| part.is_text()) {
        let bytes = contents(mail, part);
        let text = if part.is_text_html() { text::of_markup(&bytes) } else { text::plain(&bytes) };
        let text = text.unwrap_or_else(|_| part.text_contents().unwrap_or_default().replace("\r\n", "\n"));
        flow.blank_line();
        if part.is_text_html() {
            flow.append(html::read(&text));
        } else if parameter(part, "format") == "flowed" {
            flow.paragraph(unwrapped(&text, parameter(part, "delsp") == "yes").trim());
        } else {
            flow.paragraph(text.trim());
        }
    }
    flow
}

/// Joins each line that ends in a blank to the next that is quoted as deeply (RFC 3676).
fn unwrapped(text: &str, drops_blank: bool) -> String {
    let (mut whole, mut open_depth) = (String::new(), None);
    for line in text.lines() {
        let unquoted = line.trim_start_matches('>');
        let (depth, words) = (line.len() - unquoted.len(), unquoted.strip_prefix(' ').unwrap_or(unquoted));
        let is_signature = words == "-- ";
        if open_depth != Some(depth) || is_signature {
            whole.extend(["\n", &line[..depth], if depth > 0 { " " } else { "" }]);
        }
        open_depth = (words.ends_with(' ') && !is_signature).then_some(depth);
        whole += if open_depth.is_some() && drops_blank { &words[..words.len() - 1] } else { words };
    }
    whole
}

fn attach(document: &mut Document, mail: &Message, part: &MessagePart, context: &mut Context) -> Result<()> {
    let stated = part.attachment_name().or_else(|| part.message()?.subject());
    let name = stated.map_or_else(|| format!("unnamed {}", subtype(part)), str::to_owned);
    let format = match (&part.body, Format::of(name.as_ref())) {
        (PartType::Message(_), _) => Format::Eml,
        (PartType::Html(_), Format::Text) => Format::Html,
        (_, Format::Text) if subtype(part) == "csv" => Format::Csv,
        (_, format) => format,
    };
    let bytes = contents(mail, part).into_owned();
    let is_picture = part.content_type().is_some_and(|kind| kind.ctype() == "image") || format == Format::Picture;
    let is_attached = part.content_disposition().is_some_and(|disposition| disposition.is_attachment());
    let is_shown = |id| mail.html_bodies().any(|page| page.text_contents().is_some_and(|page| page.contains(id)));
    let is_in_body = is_picture && (!is_attached || part.content_id().is_some_and(is_shown));
    attach_file(document, Member { name, format, bytes: Ok(bytes) }, is_in_body, context)
}

/// Of the pictures that the body shows, only the large are read: the rest are logos and icons.
pub fn attach_file(document: &mut Document, file: Member, is_in_body: bool, context: &mut Context) -> Result<()> {
    context.unpacked.add(1, 0)?;
    match file.bytes {
        Ok(bytes) if is_in_body && !parts::has_many_pixels(&bytes) => {}
        Ok(bytes) if is_in_body => parts::attach_picture(document, &file.name, bytes, context),
        _ => parts::attach(document, file, context),
    }
    Ok(())
}
