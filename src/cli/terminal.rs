//! Standard output and standard error. A document must not steer the terminal, and a full disk must not panic.

use std::io::{self, IsTerminal, Write};

/// Writes control characters as JSON escapes, so a result line still means the same.
pub struct Escaping<W>(pub W);

impl<W: Write> Write for Escaping<W> {
    /// Takes whole characters.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut safe = String::new();
        for character in String::from_utf8_lossy(bytes).chars() {
            if character.is_control() && !matches!(character, '\n' | '\t') {
                safe += &format!("\\u{:04x}", u32::from(character));
            } else {
                safe.push(character);
            }
        }
        self.0.write_all(safe.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub fn stdout() -> Box<dyn Write> {
    let out = io::stdout().lock();
    if out.is_terminal() { Box::new(Escaping(out)) } else { Box::new(out) }
}

/// A line on standard error.
pub fn say(message: impl std::fmt::Display) -> io::Result<()> {
    Escaping(io::stderr()).write_all(format!("{message}\n").as_bytes())
}
