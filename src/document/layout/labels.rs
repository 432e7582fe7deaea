//! Moves a value that stands below its label to the label's side, where other text would come between them.

use super::lines::{Line, Phrase};
use super::{Rect, Rules};
use std::collections::BTreeMap;

/// How far a value may lie below its label, and its next line below that.
const VALUE_PITCH: f32 = 2.3;
const LINE_PITCH: f32 = 1.6;
/// The most lines in a form's box, and in a value such as an address.
const BOX_LINES: usize = 4;
const VALUE_LINES: usize = 8;

/// The most words in a label.
pub const LABEL_WORDS: usize = 6;

/// A line's index, and a phrase's within it.
type Place = (usize, usize);

/// For each value, its label.
type Owners = BTreeMap<Place, Place>;

pub fn join_values(lines: Vec<Line>) -> Vec<Line> {
    let mut owners = Owners::new();
    for index in 1..lines.len() {
        if owners.range((index - 1, 0)..(index + 1, 0)).next().is_none() {
            below_row(&lines, index - 1, &mut owners);
        }
    }
    for index in 0..lines.len() {
        below_colons(&lines, index, &mut owners);
    }

    move_values(lines, &owners)
}

fn move_values<'a>(mut lines: Vec<Line<'a>>, owners: &Owners) -> Vec<Line<'a>> {
    for (&(line, index), &(label_line, label)) in owners.iter().rev() {
        let inner = std::mem::take(&mut lines[line].phrases[index].values);
        let value = lines[line].phrases[index].clone();
        lines[label_line].phrases[label].values.splice(..0, [value].into_iter().chain(inner));
    }
    for &(line, index) in owners.keys().rev() {
        lines[line].phrases.remove(index);
    }
    lines.retain(|line| !line.phrases.is_empty());
    lines
}

pub fn may_be_label(phrase: &Phrase) -> bool {
    phrase.values.is_empty()
        && phrase.letters > phrase.digits
        && phrase.digits <= 2
        && phrase.words.len() <= LABEL_WORDS
}

/// A form's ruled boxes, each with a label at its top and the value below.
pub fn join_boxes<'a>(lines: Vec<Line<'a>>, rules: &Rules) -> Vec<Line<'a>> {
    let mut owners = Owners::new();
    // By the top and bottom of a row of boxes, and then by their left edges.
    let mut rows: BTreeMap<(i32, i32), BTreeMap<i32, Vec<Place>>> = BTreeMap::new();
    for (number, line) in lines.iter().enumerate() {
        for (index, phrase) in line.phrases.iter().enumerate() {
            if let Some(Rect { left, top, bottom, .. }) = rules.box_around(&phrase.bounds) {
                rows.entry((top as i32, bottom as i32))
                    .or_default()
                    .entry(left as i32)
                    .or_default()
                    .push((number, index));
            }
        }
    }
    let at = |&(line, index): &Place| &lines[line].phrases[index];
    for boxes in rows.values() {
        let tall: Vec<&Vec<Place>> =
            boxes.values().filter(|places| places[0].0 != places[places.len() - 1].0).collect();
        // Otherwise it is a box of labels beside a box of their values.
        let are_labelled = tall.len() == 1
            || tall.iter().all(|places| may_be_label(at(&places[0])) && !at(&places[1]).ends_with_colon());
        for places in tall {
            let line_count = places.chunk_by(|a, b| a.0 == b.0).count();
            let is_alone = places.iter().all(|place| lines[place.0].phrases.len() == 1);
            if are_labelled
                && places[0].0 != places[1].0
                && line_count <= BOX_LINES
                && (line_count == 2 || line_count == places.len())
                && !is_alone
            {
                owners.extend(places[1..].iter().map(|&place| (place, places[0])));
            }
        }
    }
    move_values(lines, &owners)
}

/// A line of labels, and below it a line of their values.
fn below_row(lines: &[Line], number: usize, owners: &mut Owners) {
    let (labels, values) = (&lines[number], &lines[number + 1]);
    if labels.phrases.len() < 2 || !labels.phrases.iter().all(may_be_label) || values.pitch(labels) > VALUE_PITCH {
        return;
    }
    if labels.phrases.array_windows().any(|[a, b]| a.ends_with_colon() && !b.ends_with_colon()) {
        return;
    }
    let label_of = |value: &Phrase| {
        let mut above = (labels.phrases.iter().enumerate())
            .filter(|(_, label)| label.bounds.left < value.bounds.right && value.bounds.left < label.bounds.right);
        let (index, label) = above.next()?;
        (above.next().is_none() && label.bounds.aligns_with(&value.bounds, label.size)).then_some(index)
    };
    let Some(pairs) = values.phrases.iter().map(label_of).collect::<Option<Vec<usize>>>() else { return };
    // In a form with values beside their labels, no two figures are neighbours, and none comes first.
    let are_values = values.phrases[0].is_figure()
        || values.phrases.array_windows().any(|[a, b]| a.is_figure() && b.is_figure())
        || values.phrases.iter().zip(&pairs).all(|(value, &label)| value.size > 1.15 * labels.phrases[label].size);
    // More figures below make it a table, whose header must stay over them all.
    let goes_on = lines.get(number + 2).is_some_and(|next| {
        let figures = next.phrases.iter().filter(|phrase| phrase.is_figure() && label_of(phrase).is_some());
        next.pitch(values) <= VALUE_PITCH && figures.count() >= 2
    });
    if are_values
        && !goes_on
        && pairs.len() >= 2
        && 2 * pairs.len() >= labels.phrases.len()
        && !values.phrases.iter().any(Phrase::ends_with_colon)
    {
        owners.extend(pairs.into_iter().enumerate().map(|(value, label)| ((number + 1, value), (number, label))));
    }
}

/// Labels that end in a colon and have nothing beside them, each over a value of one line or several.
fn below_colons(lines: &[Line], number: usize, owners: &mut Owners) {
    let phrases = &lines[number].phrases;
    for (index, label) in phrases.iter().enumerate() {
        let next = phrases.get(index + 1);
        let is_open = label.ends_with_colon() && next.is_none_or(Phrase::ends_with_colon);
        if !is_open || !may_be_label(label) || owners.contains_key(&(number, index)) {
            continue;
        }
        let (left, right) = (label.bounds.left - 0.5 * label.size, next.map_or(f32::MAX, |next| next.bounds.left));
        let (mut values, mut level, mut is_mixed) = (Vec::new(), label.level, phrases.len() > 1);
        for (below, line) in lines.iter().enumerate().skip(number + 1).take(2 * VALUE_LINES) {
            let is_under =
                |phrase: &Phrase| phrase.bounds.right > left && phrase.bounds.left < right - 0.5 * label.size;
            let under: Vec<_> = line.phrases.iter().enumerate().filter(|(_, phrase)| is_under(phrase)).collect();
            let reach = if values.is_empty() { VALUE_PITCH } else { LINE_PITCH };
            match under[..] {
                [] => {}
                [(place, value)]
                    if value.bounds.aligns_with(&label.bounds, 0.5 * label.size)
                        && value.level - level <= reach * value.size
                        && value.bounds.right < right
                        && !value.words.iter().any(|word| word.text.ends_with(':'))
                        && !line.phrases[..place].last().is_some_and(Phrase::ends_with_colon)
                        && !owners.contains_key(&(below, place)) =>
                {
                    values.push((below, place));
                    is_mixed |= line.phrases.len() > 1;
                    level = value.level;
                }
                _ => break,
            }
        }
        // A value that has the lines to itself follows its label as it is.
        if is_mixed {
            owners.extend(values.into_iter().map(|value| (value, (number, index))));
        }
    }
}
