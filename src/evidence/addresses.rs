//! E-mail and web addresses. One wrong letter makes another address, so they must be there whole.

use super::document::{Document, Span};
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

impl Document {
    /// The places that hold an address, with or without its scheme, `www.` and last slash.
    pub fn address_places(&self, address: &str) -> Vec<Span> {
        let address = address.to_lowercase();
        let core = ["https://", "http://", "mailto:", "tel:", "www."]
            .iter()
            .fold(&*address, |address, prefix| address.strip_prefix(prefix).unwrap_or(address));
        let goes_on = |outwards: &mut dyn Iterator<Item = char>, joiners: &str| {
            outwards.take(2).find(|&next| !joiners.contains(next)).is_some_and(|next| next.is_ascii_alphanumeric())
        };
        let whole = |mut span: Span| {
            let www = span.start.saturating_sub("www.".len());
            if self.text.get(www..span.start).is_some_and(|before| before.eq_ignore_ascii_case("www.")) {
                span.start = www;
            }
            let (before, after) = (&self.text[..span.start], &self.text[span.end..]);
            // A full stop and a capital start the next sentence.
            let new_sentence = after.strip_prefix('.').is_some_and(|next| {
                next.starts_with(char::is_uppercase) && !self.text[..span.end].ends_with(char::is_uppercase)
            });
            let clipped =
                goes_on(&mut before.chars().rev(), "._+-@") || (goes_on(&mut after.chars(), "._-@") && !new_sentence);
            (!clipped).then_some(span)
        };
        self.fragments(core.trim_end_matches('/')).into_iter().filter_map(whole).collect()
    }
}
