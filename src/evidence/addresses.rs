//! E-mail and web addresses. One wrong letter makes another address, so they must be there whole.

use super::normalise::{Folded, fold};
use super::words::Span;
use regex::Regex;
use std::sync::LazyLock;

/// Scripts without spaces are left out, since their words touch an address.
const EMAIL: &str = r"[L_][L_%+'-]*(\.[L_%+'-]+)*@[L-]+(\.[L-]+)+";
const URL: &str = r#"(?i:https?://|\bwww\.)[^\s<>"]*[^\s<>"'.,;:!?)\]]"#;

fn compile(pattern: &str) -> Regex {
    Regex::new(&pattern.replace('L', r"\p{Latin}\p{Greek}\p{Cyrillic}\d")).expect("the pattern is valid")
}

pub(super) fn emails_in(text: &str) -> impl Iterator<Item = &str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(EMAIL));
    text.contains('@').then(|| PATTERN.find_iter(text)).into_iter().flatten().map(|found| found.as_str())
}

pub fn addresses_in(text: &str) -> impl Iterator<Item = &str> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile(URL));
    PATTERN.find_iter(text).map(|found| found.as_str()).chain(emails_in(text))
}

/// The places that hold an address, with or without its scheme, `www.` and last slash.
pub(super) fn places(address: &str, text: &str, folded: &Folded) -> Vec<Span> {
    let core = ["https://", "http://", "mailto:", "tel:", "www."].iter().fold(address, |address, prefix| {
        address
            .split_at_checked(prefix.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
            .map_or(address, |(_, rest)| rest)
    });
    let core = core.trim_end_matches('/');
    // Case counts only after the host. A site's address may be taken from one of its pages.
    let path = &core[core.find('/').unwrap_or(core.len())..];
    let joiners_after = if path.is_empty() { "._-@" } else { "._-@/?#=&%+" };
    let goes_on = |outwards: &mut dyn Iterator<Item = char>, joiners: &str| {
        outwards.take(2).find(|&next| !joiners.contains(next)).is_some_and(|next| next.is_ascii_alphanumeric())
    };
    let whole = |mut span: Span| {
        let www = span.start.saturating_sub("www.".len());
        if text.get(www..span.start).is_some_and(|before| before.eq_ignore_ascii_case("www.")) {
            span.start = www;
        }
        let (before, after) = (&text[..span.start], &text[span.end..]);
        // A full stop and a capital start the next sentence.
        let new_sentence = after.strip_prefix('.').is_some_and(|next| {
            next.starts_with(char::is_uppercase) && !text[..span.end].ends_with(char::is_uppercase)
        });
        let clipped = goes_on(&mut before.chars().rev(), "._+-@'%")
            || (goes_on(&mut after.chars(), joiners_after) && !new_sentence);
        // An address may wrap, but holds no space.
        let found = text[span.clone()].replace(['\r', '\n'], "");
        (!clipped && found.ends_with(path) && !found.contains(char::is_whitespace)).then_some(span)
    };
    folded.find(&core.chars().flat_map(fold).collect::<String>(), text).filter_map(whole).collect()
}
