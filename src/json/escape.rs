//! The escapes of a JSON string that is still being written, which the parser cannot read yet.

/// Where the next byte of a string stands.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Escape {
    #[default]
    Outside,
    AfterBackslash,
    HexDigitsLeft(u8),
}

impl Escape {
    pub fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::Outside, b'\\') => Self::AfterBackslash,
            (Self::AfterBackslash, b'u') => Self::HexDigitsLeft(4),
            (Self::HexDigitsLeft(left @ 2..), _) => Self::HexDigitsLeft(left - 1),
            _ => Self::Outside,
        }
    }

    pub fn is_closed_by(self, byte: u8) -> bool {
        self == Self::Outside && byte == b'"'
    }

    /// Whether `byte` begins a character. One that continues UTF-8, or follows half a surrogate pair, does not.
    pub fn starts_character(self, written: &[u8], byte: u8) -> bool {
        let in_pair = matches!(written, [.., b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _]);
        self == Self::Outside && byte & 0xc0 != 0x80 && !in_pair
    }
}

/// The text with escaped white space as blanks, and escaped backslashes as slashes, so that `\n` is not taken for the
/// letter n. `None` if it has a `\u` escape.
pub fn blank_escapes(written: &str) -> Option<String> {
    let blanked = written.replace(r"\\", "/").replace(r"\n", " ").replace(r"\t", " ").replace(r"\r", " ");
    (!blanked.contains(r"\u")).then_some(blanked)
}
