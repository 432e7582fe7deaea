//! The text of an e-mail: who wrote to whom, when and about what, and then its body.

use super::html;
use crate::Warning;
use crate::document::Document;
use crate::document::{MAX_DOCUMENT_BYTES, lines::LineFeeds};
use anyhow::{Context, Result, ensure};
use mail_parser::{Addr, Address, MessageParser, MessagePart, MimeHeaders};
use std::collections::HashSet;

pub fn read(bytes: &[u8]) -> Result<Document> {
    let bytes = crate::read_bytes(LineFeeds::new(crate::decoded(bytes)), MAX_DOCUMENT_BYTES)?;
    let mail = MessageParser::default().parse(bytes.trim_ascii_start()).context("it is not an e-mail")?;
    let headers = [
        ("From", mail.from().map(people)),
        ("To", mail.to().map(people)),
        ("Cc", mail.cc().map(people)),
        ("Date", mail.header_raw("Date").map(|date| date.trim().to_owned())),
        ("Subject", mail.subject().map(str::to_owned)),
    ];
    let head: String = headers.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}\n", value?))).collect();
    ensure!(
        !head.is_empty(),
        "it has none of an e-mail's headers; to read it as it stands, set the input format to text"
    );

    let body = fuller(body(mail.text_bodies()), body(mail.html_bodies()));
    let mut unread: Vec<_> = mail.attachments().map(unread_attachment).collect();
    if body.contains(char::REPLACEMENT_CHARACTER) || mail.parts.iter().any(|part| part.is_encoding_problem) {
        unread.push("the mail is cut off or wrongly encoded, so a part of it may be missing".into());
    }
    Ok(Document {
        text: format!("{head}\n{}", body.trim()),
        warnings: unread.into_iter().map(Warning::unread).collect(),
        ..Document::default()
    })
}

/// The two should say the same, but a plain part may only say to look at the other, and at any length.
fn fuller(plain: String, rich: String) -> String {
    let words = |text: &str| -> Vec<String> {
        let without_links = text.split_whitespace().filter(|word| !word.contains("://"));
        let words = without_links.flat_map(|word| word.split(|character: char| !character.is_alphanumeric()));
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let mut both = [plain, rich].map(|text| (words(&text), text));
    both.sort_by_key(|(words, _)| std::cmp::Reverse(words.concat().len()));
    let [(long_words, long), (short_words, short)] = both;
    let known: HashSet<_> = long_words.iter().collect();
    let is_other = 2 * short_words.iter().filter(|word| !known.contains(word)).count() > short_words.len();
    // Only those lines, or a list would be read twice.
    let has_new_figure =
        |line: &&str| words(line).iter().any(|word| !known.contains(word) && word.contains(char::is_numeric));
    let added: Vec<_> = short.lines().filter(|line| is_other || has_new_figure(line)).collect();
    format!("{}\n\n{}", long.trim_end(), added.join("\n"))
}

fn people(address: &Address) -> String {
    let person = |person: &Addr| match (person.name(), person.address()) {
        (Some(name), Some(address)) => format!("{name} <{address}>"),
        (name, address) => name.or(address).unwrap_or_default().to_owned(),
    };
    address.iter().map(person).collect::<Vec<_>>().join(", ")
}

fn body<'a>(parts: impl Iterator<Item = &'a MessagePart<'a>>) -> String {
    let text = |part: &MessagePart| {
        let text = part.text_contents()?;
        Some(if part.is_text_html() { html::text(text) } else { text.replace("\r\n", "\n") })
    };
    parts.filter_map(text).collect::<Vec<_>>().join("\n\n")
}

fn unread_attachment(part: &MessagePart) -> String {
    match part.attachment_name().or_else(|| part.message()?.subject()) {
        Some(name) => format!("the attachment {name:?} was not read"),
        None => "an attachment without a name was not read".into(),
    }
}
