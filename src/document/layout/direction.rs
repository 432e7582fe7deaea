//! Text stands on a page in the order in which it is seen, and Hebrew and Arabic are read the other way.

use icu_properties::CodePointMapData;
use icu_properties::props::BidiClass;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    LeftToRight,
    RightToLeft,
}

impl Direction {
    /// That of its first letter.
    pub fn of(text: &str) -> Option<Self> {
        text.chars().find_map(|character| match character {
            'a'..='z' | 'A'..='Z' => Some(Self::LeftToRight),
            '\0'..='\x7f' => None,
            _ => match CodePointMapData::<BidiClass>::new().get(character) {
                BidiClass::LeftToRight => Some(Self::LeftToRight),
                BidiClass::RightToLeft | BidiClass::ArabicLetter => Some(Self::RightToLeft),
                _ => None,
            },
        })
    }

    pub(super) fn of_most<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let lead: isize = words.filter_map(Self::of).map(|each| if each == Self::RightToLeft { 1 } else { -1 }).sum();
        if lead > 0 { Self::RightToLeft } else { Self::LeftToRight }
    }
}

/// Reverses each run of items that go in `direction`, with any between them that have none.
pub fn reverse_runs<T>(items: &mut [T], direction: Direction, of: impl Fn(&T) -> Option<Direction>) {
    for stretch in items.split_mut(|item| of(item).is_some_and(|each| each != direction)) {
        let first = stretch.iter().position(|item| of(item).is_some());
        if let Some((first, last)) = first.zip(stretch.iter().rposition(|item| of(item).is_some())) {
            stretch[first..=last].reverse();
        }
    }
}

/// Puts a phrase's words, which stand in the direction of their page, in the order of reading.
pub(super) fn reorder<T>(words: &mut [T], page: Direction, text: impl Fn(&T) -> &str) {
    let count = |direction| words.iter().filter(|word| Direction::of(text(word)) == Some(direction)).count();
    let (backward, forward) = (count(Direction::RightToLeft), count(Direction::LeftToRight));
    let own = if backward > forward || (backward > 0 && page == Direction::RightToLeft) {
        Direction::RightToLeft
    } else {
        Direction::LeftToRight
    };
    if own != page {
        words.reverse();
    }
    if backward > 0 {
        let other = if own == Direction::LeftToRight { Direction::RightToLeft } else { Direction::LeftToRight };
        reverse_runs(words, other, |word| Direction::of(text(word)));
    }
}
