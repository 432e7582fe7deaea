//! Joins what the pieces of a long document gave into one value. Rows that two pieces read at the
//! same place count once, and of rival values the one with the best evidence stays.

use super::pieces::Excerpt;
use crate::evidence::normalise::lowercase_but_codes;
use crate::evidence::{IndexedText, Span, overlap};
use crate::extract::check::{Answer, grounding, sources};
use crate::extract::guide::weights::merge::*;
use crate::json::{Path, excerpt};
use crate::schema::fault::{Fault, Kind, Rejection};
use crate::schema::shape::{ListShape, Shape, ShapeId, Shapes, Variant};
use crate::warning::{Warning, WarningKind};
use indexmap::{IndexMap, IndexSet};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// How many rival values a warning names.
const RIVALS_NAMED: usize = 3;

/// What one piece gave. Its evidence points into the whole document.
pub struct Piece {
    pub excerpt: Excerpt,
    pub answer: Answer,
}

type Evidence<'a> = Vec<(Path, &'a Span)>;

/// A part of one piece's value.
#[derive(Clone)]
struct Part<'a> {
    piece: &'a Piece,
    path: Path,
    value: &'a Value,
}

struct Merger<'a> {
    shapes: &'a Shapes,
    document: &'a IndexedText,
    merged: Answer,
    lacking: Vec<Fault>,
}

pub fn merge(pieces: &[Piece], shapes: &Shapes, document: &IndexedText) -> Result<Answer, Rejection> {
    let mut merger = Merger { shapes, document, merged: Answer::default(), lacking: Vec::new() };
    let parts = pieces.iter().map(|piece| Part { piece, path: Path::default(), value: &piece.answer.value });
    let value = merger.merge(shapes.root, &Path::default(), parts.collect());
    if value.is_null() && !shapes[shapes.root].is_nullable() {
        merger.lacking.push(grounding::lacking(Path::default()));
    }
    Rejection::unless_empty(Kind::Ungrounded, merger.lacking)?;
    Ok(Answer { value, ..merger.merged })
}

impl<'a> Part<'a> {
    /// Those of the piece's entries that lie in this part, with paths that start from it.
    fn own<T>(&self, entries: &'a [(Path, T)]) -> impl Iterator<Item = (Path, &'a T)> {
        entries.iter().filter_map(|(path, entry)| Some((Path::default().rebase(path, &self.path)?, entry)))
    }

    fn evidence(&self) -> Evidence<'a> {
        self.own(&self.piece.answer.evidence).collect()
    }

    fn member(&self, key: &str) -> Option<Self> {
        Some(Self { piece: self.piece, path: self.path.key(key), value: self.value.get(key)? })
    }

    fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(|(index, value)| Self { piece: self.piece, path: self.path.index(index), value }).collect()
    }
}

impl<'a> Merger<'a> {
    fn merge(&mut self, shape: ShapeId, path: &Path, mut parts: Vec<Part<'a>>) -> Value {
        let shapes = self.shapes;
        if parts.iter().all(|part| part.value.is_null()) {
            self.keep_warnings(path, &parts);
            return self.keep(path, &parts[0]);
        }
        parts.retain(|part| !part.value.is_null());
        let variant = |part: &Part| shapes.variant_for(shape, part.value, false);
        let fullest = parts.iter().min_by_key(|part| std::cmp::Reverse(part.evidence().len())).and_then(variant);
        if matches!(fullest, Some(Variant::Record(_) | Variant::List(_))) {
            // Pieces that chose another branch of a union have nothing to add to this one.
            let differs =
                |part: &mut Part| variant(part).zip(fullest).is_none_or(|(own, other)| !std::ptr::eq(own, other));
            let others: Vec<_> = parts.extract_if(.., differs).collect();
            self.name_rivals(path, others.iter().filter(|part| !part.evidence().is_empty()));
            self.keep_warnings(path, &parts);
        }
        match fullest {
            Some(Variant::Record(record)) => {
                let keys: IndexSet<_> =
                    parts.iter().filter_map(|part| part.value.as_object()).flat_map(|members| members.keys()).collect();
                let missing = record.fields.iter().filter(|field| field.required && !keys.contains(&field.name));
                self.lacking.extend(missing.map(|field| grounding::lacking(path.key(&field.name))));
                let declared = record.fields.iter().map(|field| &field.name).filter(|name| keys.contains(name));
                let member = |key: &String| {
                    let members: Vec<_> = parts.iter().filter_map(|part| part.member(key)).collect();
                    let value = match record.member(key) {
                        Some(shape) => self.merge(shape, &path.key(key), members),
                        None => self.keep(&path.key(key), &members[0]),
                    };
                    (key.clone(), value)
                };
                declared.chain(keys.iter().copied()).collect::<IndexSet<_>>().into_iter().map(member).collect()
            }
            Some(Variant::List(list @ ListShape { rest: Some(rest), .. })) if list.leading.is_empty() => {
                let rows = rows(&parts, list, &shapes[shape]).into_iter().enumerate();
                rows.map(|(index, versions)| self.merge(*rest, &path.index(index), versions)).collect()
            }
            _ => self.settle(&shapes[shape], path, parts),
        }
    }

    /// Chooses one of the values that the pieces gave.
    fn settle(&mut self, shape: &Shape, path: &Path, parts: Vec<Part<'a>>) -> Value {
        let mut rivals = IndexMap::<_, Vec<_>>::new();
        for part in &parts {
            rivals.entry(spelling(part.value)).or_default().push((self.weight(part), part));
        }
        let mut ranked: Vec<_> = rivals
            .into_values()
            .map(|versions| {
                let places: HashSet<_> = versions
                    .iter()
                    .map(|(_, part)| part.evidence().first().map_or(&part.piece.excerpt.span, |(_, place)| place).start)
                    .collect();
                let support = (places.len() as f32).ln() * PER_LOG_PLACE;
                let (weight, best) = versions
                    .into_iter()
                    .reduce(|best, next| if next.0 > best.0 { next } else { best })
                    .expect("no group is empty");
                (weight + support, best)
            })
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        if shape.is_inferred() && parts.len() > 1 {
            self.warn(path, WarningKind::OnePiece, "was composed from one piece of a long document");
        } else {
            self.name_rivals(path, ranked[1..].iter().map(|(_, part)| *part));
        }
        self.keep_warnings(path, std::slice::from_ref(ranked[0].1));
        self.keep(path, ranked[0].1)
    }

    fn name_rivals<'p>(&mut self, path: &Path, rivals: impl Iterator<Item = &'p Part<'p>>) {
        let named = rivals.take(RIVALS_NAMED).map(|part| excerpt(part.value)).collect::<Vec<_>>().join(", ");
        if !named.is_empty() {
            self.warn(path, WarningKind::Rival, format!("other pieces of the document gave {named}"));
        }
    }

    /// How good one piece's value is, on the scale of a log-probability.
    fn weight(&self, part: &Part) -> f32 {
        let Piece { excerpt: Excerpt { lead, span }, answer } = part.piece;
        let confidence = part.own(&answer.confidence).next().map_or(1.0, |(_, confidence)| *confidence);
        // An enum's option needs no evidence, but may have some.
        let named = || {
            let places = answer.named.iter().filter(|(path, _)| *path == part.path);
            places.map(|(_, place)| place).next()
        };
        let place = part.evidence().first().map(|(_, place)| *place).or_else(named);
        let labels = place.map_or(0, |place| sources::label_match(&part.path, place, self.document).in_all);
        let is_cut = |edge: usize, at: usize| edge.abs_diff(at) <= 1 && (1..self.document.text.len()).contains(&edge);
        let maybe_cut = place.is_some_and(|place| {
            is_cut(span.start, place.start) || is_cut(span.end, place.end) || is_cut(*lead, place.end)
        });
        let terms =
            [(place.is_some() || part.value == true, STATED), (span.start == 0, IN_FIRST_PIECE), (maybe_cut, AT_A_CUT)];
        confidence.max(LEAST_CONFIDENCE).ln()
            + PER_LABEL_WORD * labels as f32
            + terms.iter().filter(|(holds, _)| *holds).map(|(_, weight)| weight).sum::<f32>()
    }

    fn keep(&mut self, path: &Path, part: &Part<'a>) -> Value {
        let moved = |inner: Path| path.rebase(&inner, &Path::default()).expect("every place lies below the root");
        self.merged.evidence.extend(part.evidence().into_iter().map(|(inner, place)| (moved(inner), place.clone())));
        self.merged
            .confidence
            .extend(part.own(&part.piece.answer.confidence).map(|(inner, &confidence)| (moved(inner), confidence)));
        part.value.clone()
    }

    /// Keeps what the pieces warned of these parts themselves.
    fn keep_warnings(&mut self, path: &Path, parts: &[Part]) {
        for part in parts {
            let own = part.piece.answer.warnings.iter().filter(|warning| warning.path == part.path);
            self.merged.warnings.extend(own.map(|warning| Warning { path: path.clone(), ..warning.clone() }));
        }
    }

    fn warn(&mut self, path: &Path, kind: WarningKind, message: impl Into<String>) {
        self.merged.warnings.push(Warning::new(path.clone(), kind, message));
    }
}

/// Values with the same spelling are one value, and not rivals.
fn spelling(value: &Value) -> String {
    lowercase_but_codes(&value.to_string())
}

/// The rows of a list, each with what every piece gave for it.
fn rows<'a>(lists: &[Part<'a>], list: &ListShape, shape: &Shape) -> Vec<Vec<Part<'a>>> {
    let items: Vec<_> = lists.iter().map(Part::items).collect();
    let repeats = |items: &Vec<Part>| items.iter().map(|item| item.value).collect::<HashSet<_>>().len() < items.len();
    // Names are listed once however often they are mentioned, unless a piece shows otherwise.
    let is_set =
        list.unique || (items.iter().flatten().all(|item| item.value.is_string()) && !items.iter().any(repeats));
    let (mut rows, mut by_value) = (Vec::<Vec<Part>>::new(), HashMap::new());
    let longest_lead = lists.iter().map(|list| list.piece.excerpt.lead).max().unwrap_or(0);
    // The rows that a later piece may read again, with their evidence.
    let mut within_reach: Vec<(usize, Evidence)> = Vec::new();
    for (items, Part { piece, .. }) in items.into_iter().zip(lists) {
        let mut shared: Vec<_> = within_reach
            .drain(..)
            .filter(|(_, evidence)| {
                evidence.iter().any(|(_, place)| place.end > piece.excerpt.span.start || place.start < longest_lead)
            })
            .collect();
        let earlier_rows = rows.len();
        for (evidence, item) in own_evidence(&items).into_iter().zip(items) {
            let spelling = spelling(item.value);
            let same_place = shared.iter().position(|(_, places)| is_same_row(&evidence, places, longest_lead));
            let same_value = by_value.get(&spelling).copied().filter(|&row: &usize| {
                // A piece that lists two spellings means two things.
                let is_distinct =
                    rows[row].last().is_some_and(|last| std::ptr::eq(last.piece, *piece) && last.value != item.value);
                !is_distinct && (is_set || (evidence.is_empty() && row < earlier_rows))
            });
            let row = same_place.map(|at| shared.remove(at).0).or(same_value).unwrap_or(rows.len());
            rows.resize_with(rows.len().max(row + 1), Vec::new);
            rows[row].push(item);
            by_value.entry(spelling).or_insert(row);
            within_reach.push((row, evidence));
        }
        within_reach.extend(shared);
    }
    // What the model makes up, such as tags, may be cut to its limit; what it reads may not.
    if let Some(most) = list.max_items
        && shape.is_inferred()
    {
        rows.sort_by_key(|versions| std::cmp::Reverse(versions.len()));
        rows.truncate(most as usize);
    }
    rows
}

/// Each row's evidence, less what it shares with other rows, such as an account that the header names once.
fn own_evidence<'a>(rows: &[Part<'a>]) -> Vec<Evidence<'a>> {
    let (all, mut uses): (Vec<_>, HashMap<_, usize>) = (rows.iter().map(Part::evidence).collect(), HashMap::new());
    for &(_, place) in all.iter().flatten() {
        *uses.entry(place).or_default() += 1;
    }
    let own = |evidence: Evidence<'a>| {
        let own: Vec<_> = evidence.iter().filter(|(_, place)| uses[place] == 1).cloned().collect();
        if own.is_empty() { evidence } else { own }
    };
    all.into_iter().map(own).collect()
}

/// Two pieces gave the same row if its fields lie at the same places. If some do not, more must agree than differ,
/// not counting those in the document's start, which every piece is shown.
fn is_same_row(one: &Evidence, other: &Evidence, lead: usize) -> bool {
    let pairs = one.iter().filter_map(|(path, place)| Some((place, other.iter().find(|(same, _)| same == path)?.1)));
    let (common, apart): (Vec<_>, Vec<_>) = pairs.partition(|(place, other)| overlap(place, other));
    (!common.is_empty() && apart.is_empty())
        || common.iter().filter(|(place, _)| place.start >= lead).count() > apart.len()
}
