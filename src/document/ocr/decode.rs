//! From the recogniser's frames to words. Each narrow frame of a line has a probability for every character (CTC).

use std::ops::Range;

/// The class of a frame that adds no character.
const BLANK: usize = 0;
/// So many inked frames with no character are more than the widest one takes. The recogniser passes over scripts
/// that it does not know, and is sure that it saw nothing.
const UNREAD_FRAMES: usize = 8;
/// The frames from one character to the next, in the narrowest and the widest usual type.
const MIN_PITCH: f64 = 2.0;
const MAX_PITCH: f64 = 3.5;
/// Characters this many times the pitch apart are in different words.
const WORD_STEP: f64 = 3.0;
/// The recogniser leaves out more spaces than it adds, so this probability is enough, except within a figure.
const SPACE_BY_LETTER: f32 = 0.15;
/// In many fonts only their neighbours tell these apart.
const LOOKALIKES: [&str; 4] = ["1Il", "0Oo", "5S", "8B"];
/// The probability from which a lookalike that fits its neighbours is taken.
const PLAUSIBLE: f32 = 0.1;

#[derive(Clone, Debug, PartialEq)]
pub struct LineWord {
    pub text: String,
    /// As shares of the line's length.
    pub extent: Range<f64>,
    /// The probability of its least certain character, or gap between characters.
    pub confidence: f32,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub words: Vec<LineWord>,
    /// How many frames have ink, and how many of those lie in stretches that gave no character.
    pub inked: usize,
    pub unread: usize,
}

pub struct Frame<'a> {
    pub probabilities: &'a [f32],
    /// Whether it shows strokes as high as a letter's.
    pub is_inked: bool,
}

impl Frame<'_> {
    fn likeliest(&self) -> usize {
        let all = self.probabilities;
        // Nearly always one of the first few of its thousands of classes has a majority.
        let majority = all.iter().position(|&probability| probability > 0.5);
        majority.or_else(|| (0..all.len()).max_by(|&a, &b| all[a].total_cmp(&all[b]))).unwrap_or(BLANK)
    }
}

/// A run of frames with one class.
struct Character {
    class: usize,
    frames: Range<usize>,
    probability: f32,
}

impl Character {
    fn middle(&self) -> f64 {
        (self.frames.start + self.frames.end) as f64 / 2.0
    }
}

/// What lies between two characters, or between one and the line's end.
struct Gap {
    /// The probability that it holds a space.
    space: f32,
    /// The probability that no character in it was passed over.
    certainty: f32,
    unread: usize,
}

impl Gap {
    fn between(before: Option<&Character>, after: Option<&Character>, frames: &[Frame], space: usize) -> Self {
        let frames = &frames[before.map_or(0, |it| it.frames.end)..after.map_or(frames.len(), |it| it.frames.start)];
        let (before, after) = (before.map(|it| it.class), after.map(|it| it.class));
        // A neighbour that reaches into the gap changes nothing.
        let harmless = [Some(BLANK), Some(space), before, if after == before { None } else { after }];
        let certainty = |frame: &Frame| harmless.into_iter().flatten().map(|class| frame.probabilities[class]).sum();
        let inked = frames.iter().filter(|frame| frame.is_inked).count();
        let is_unread = inked >= UNREAD_FRAMES;
        Self {
            space: 1.0 - frames.iter().map(|frame| 1.0 - frame.probabilities[space]).product::<f32>(),
            certainty: if is_unread { 0.0 } else { frames.iter().map(certainty).fold(1.0, f32::min) },
            unread: if is_unread { inked } else { 0 },
        }
    }
}

/// `classes` has the text of each class. The first is the blank, and the last the space.
pub fn decode(frames: &[Frame], classes: &[String]) -> Reading {
    let characters = characters(frames, classes);
    let gap = |index: usize| {
        let before = index.checked_sub(1).map(|index| &characters[index]);
        Gap::between(before, characters.get(index), frames, classes.len() - 1)
    };
    let gaps: Vec<Gap> = (0..=characters.len()).map(gap).collect();
    let mut steps: Vec<f64> = characters.array_windows().map(|[a, b]| b.middle() - a.middle()).collect();
    steps.sort_by(f64::total_cmp);
    let pitch = steps.get(steps.len() / 2).map_or(MAX_PITCH, |step| step.clamp(MIN_PITCH, MAX_PITCH));

    let (mut words, mut start) = (Vec::new(), 0);
    for end in 1..=characters.len() {
        let (first, last) = (&characters[start], &characters[end - 1]);
        let is_joined = |next: &Character| {
            let has_letter = [last, next].iter().any(|it| classes[it.class].contains(char::is_alphabetic));
            gaps[end].space < if has_letter { SPACE_BY_LETTER } else { 0.5 }
                && gaps[end].unread == 0
                && next.middle() - last.middle() < WORD_STEP * pitch
        };
        if characters.get(end).is_some_and(is_joined) {
            continue;
        }
        let word = &characters[start..end];
        let width = if word.len() > 2 { (last.middle() - first.middle()) / (word.len() - 1) as f64 } else { pitch };
        let share = |frame: f64| (frame / frames.len() as f64).clamp(0.0, 1.0);
        // It answers for the gaps on both sides too, where a minus or a digit may have been passed over.
        let certainties = gaps[start..=end].iter().map(|gap| gap.certainty);
        words.push(LineWord {
            text: spell(word, frames, classes),
            extent: share(first.middle() - width / 2.0)..share(last.middle() + width / 2.0),
            confidence: word.iter().map(|character| character.probability).chain(certainties).fold(1.0, f32::min),
        });
        start = end;
    }
    let inked = frames.iter().filter(|frame| frame.is_inked).count();
    Reading { words, inked, unread: gaps.iter().map(|gap| gap.unread).sum() }
}

/// The word's text, with `UImara` as `Ulmara` and `1O0` as `100` where the recogniser was unsure.
fn spell(word: &[Character], frames: &[Frame], classes: &[String]) -> String {
    let text = |index: usize| word.get(index).map_or("", |character| &classes[character.class]);
    let choose = |index: usize| {
        let group = LOOKALIKES.iter().find(|group| group.contains(text(index)))?;
        let [before, after] = [index.checked_sub(1)?, index + 1].map(|index| text(index).chars().next());
        let (before, after) = (before?, after?);
        let fits = |letter: &char| {
            (letter.is_numeric() && before.is_numeric() && after.is_numeric())
                || (letter.is_lowercase() && before.is_alphabetic() && after.is_lowercase())
                || (letter.is_uppercase() && before.is_uppercase() && after.is_uppercase())
        };
        let fitting = group.chars().find(fits)?;
        let class = classes.iter().position(|class| class.starts_with(fitting))?;
        let mut frames = frames[word[index].frames.clone()].iter();
        frames.any(|frame| frame.probabilities[class] >= PLAUSIBLE).then_some(&*classes[class])
    };
    (0..word.len()).map(|index| choose(index).unwrap_or(text(index))).collect()
}

fn characters(frames: &[Frame], classes: &[String]) -> Vec<Character> {
    let mut characters: Vec<Character> = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        let class = frame.likeliest();
        let probability = frame.probabilities[class];
        match characters.last_mut() {
            Some(last) if last.class == class && last.frames.end == index => {
                (last.frames.end, last.probability) = (index + 1, last.probability.max(probability));
            }
            _ if classes[class].trim().is_empty() => {}
            _ => characters.push(Character { class, frames: index..index + 1, probability }),
        }
    }
    characters
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLASSES: &str = "_10OIlUm- ";

    /// A frame for each item: `_` is blank paper, `#` ink with no character, and `Il` 60% I and 40% l.
    fn read(frames: &str) -> (Vec<(String, f32)>, usize) {
        let probabilities = |frame: &str| -> Vec<f32> {
            let frame = frame.replace('#', "_");
            let shares = if frame.len() == 1 { [1.0, 0.0] } else { [0.6, 0.4] };
            CLASSES.chars().map(|class| frame.find(class).map_or(0.0, |rank| shares[rank])).collect()
        };
        let all: Vec<_> = frames.split(',').map(|frame| (probabilities(frame), frame != "_")).collect();
        let frames: Vec<_> =
            all.iter().map(|(probabilities, is_inked)| Frame { probabilities, is_inked: *is_inked }).collect();
        let classes: Vec<_> = CLASSES.chars().map(|class| class.to_string().replace('_', "")).collect();
        let reading = decode(&frames, &classes);
        (reading.words.into_iter().map(|word| (word.text, word.confidence)).collect(), reading.unread)
    }

    #[test]
    fn frames_become_words_with_the_confidence_of_their_weakest_place() {
        let word = |text: &str, confidence| (text.to_owned(), confidence);
        assert_eq!(read("1,1,_,0,_0,_,0, ,U"), (vec![word("100", 1.0), word("U", 1.0)], 0));
        assert_eq!(read("_-,_,1,_,0").0, [word("10", 0.6)]);
        assert_eq!(read("U,Il,m, ,1,O0,1, ,1,O,1").0, [word("Ulm", 0.6), word("101", 0.6), word("1O1", 1.0)]);
        assert_eq!(read("1,_ ,0, ,U,_ ,m").0, [word("10", 1.0), word("U", 1.0), word("m", 1.0)]);
        assert_eq!(read("1,0,_,_,_,_,_,_,_,_,1,0"), (vec![word("10", 1.0), word("10", 1.0)], 0));
        assert_eq!(read("#,#,#,#,#,#,#,#,1,0"), (vec![word("10", 0.0)], 8));
    }
}
