//! Keeps what the recogniser could not read from passing for text.

use super::decode::{LineWord, Reading};

/// A word that is less likely than this is a guess.
const GUESS: f32 = 0.5;
/// A line is illegible if this share of its ink gave guesses or nothing.
const ILLEGIBLE_LINE: f64 = 0.35;
/// And a page, if this share of its ink is in such lines.
const ILLEGIBLE_PAGE: f64 = 0.3;
/// The inked frames of a long word. Less is lost in a logo or a smudge on most real pages.
const NOTABLE_FRAMES: usize = 20;

/// Drops the guesses of illegible lines, and takes all confidence from what is left of them. Returns how many of
/// them a person should look at.
pub fn withdraw_noise(readings: &mut [Reading]) -> usize {
    let (mut illegible_ink, mut notable, mut illegible) = (0, 0, 0);
    for reading in readings.iter_mut() {
        let guesses = reading.words.iter().filter(|word| word.confidence < GUESS);
        let guessed = guesses.map(|word| word.extent.end - word.extent.start).sum::<f64>() * reading.inked as f64;
        let is_illegible = reading.unread as f64 + guessed > ILLEGIBLE_LINE * reading.inked as f64;
        if is_illegible {
            (illegible_ink, illegible) = (illegible_ink + reading.inked, illegible + 1);
            // Figures look alike in most scripts.
            reading.words.retain(|word| word.confidence >= GUESS || is_figure(word));
            for word in &mut reading.words {
                word.confidence = 0.0;
            }
        }
        notable += usize::from(if is_illegible { reading.inked } else { reading.unread } >= NOTABLE_FRAMES);
    }
    if illegible_ink as f64 <= ILLEGIBLE_PAGE * readings.iter().map(|reading| reading.inked).sum::<usize>() as f64 {
        return notable;
    }
    // Letters of an unknown script may look just like known ones, as Cyrillic ТОВАР does.
    for word in readings.iter_mut().flat_map(|reading| &mut reading.words) {
        if !is_figure(word) {
            word.confidence = 0.0;
        }
    }
    illegible
}

fn is_figure(word: &LineWord) -> bool {
    word.text.matches(|character: char| character.is_ascii_digit()).count()
        > word.text.matches(char::is_alphabetic).count()
}
