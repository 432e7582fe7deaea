//! Knows today's documents among a job's rows, wherever their files now lie and however their paths are typed.

use super::row::{Origin, Row};
use super::state::State;
use crate::document::Input;
use crate::json::plain;
use anyhow::Result;
use serde_json::{Map, Value};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use url::Url;

/// How a document stands to the rows, which are known by their index.
#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    New,
    /// Its row is there, and stays as it is.
    Same(usize),
    /// It takes the place of a failure.
    Replaces(usize),
    /// Its row was taken over from format 1.
    TakenOver(usize),
    /// Another text had this place, and gave a value.
    Changed(usize),
}

impl Match {
    pub fn index(self) -> Option<usize> {
        match self {
            Self::New => None,
            Self::Same(row) | Self::Replaces(row) | Self::TakenOver(row) | Self::Changed(row) => Some(row),
        }
    }
}

/// The rows that no document of this run has matched.
#[derive(Default)]
pub struct Unmatched {
    /// Their files have left the inbox.
    pub gone: Vec<usize>,
    /// Failures of a file that now reads otherwise.
    pub mended: Vec<usize>,
    /// Their files are still there, so the inputs are not the job's.
    pub missing: Vec<usize>,
}

struct Entry {
    is_ok: bool,
    is_matched: bool,
    /// `None` for a row of format 1.
    file: Option<usize>,
}

struct KnownFile {
    origin: Origin,
    is_gone: bool,
    rows: Vec<usize>,
    /// Whether reading it again could change a row.
    needs_reading: bool,
}

/// What a row is looked up by. `id` is less the file's name.
#[derive(Hash)]
enum Clue<'a> {
    Document { location: Option<&'a str>, id: &'a str, content: u64 },
    MovedDocument { id: &'a str, content: u64 },
    Place { location: Option<&'a str>, id: &'a str },
    File { location: Option<&'a str>, hash: &'a str },
    MovedFile { hash: &'a str },
    OldId(&'a str),
    OldFile(&'a str),
}

#[derive(Default)]
pub struct Ledger {
    /// The state's folder.
    base: Option<Url>,
    is_retry: bool,
    entries: Vec<Entry>,
    files: Vec<KnownFile>,
    /// The hash of a clue, and a row that it leads to. A file's clues lead to its first row.
    index: BTreeSet<(u64, usize)>,
    /// Rows of JSONL and CSV inputs that must still come.
    awaited: usize,
    visited: HashSet<Option<String>>,
}

fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// An id less the name of its file, and whether it is a row's own.
fn id_within(id: &Value, origin: &Origin) -> (String, bool) {
    let id = plain(id);
    id.strip_prefix(&origin.name).map_or((id.clone(), true), |rest| (rest.to_owned(), false))
}

/// A document that cannot be read is the same as long as its cause is.
fn content(key: Option<&str>, cause: &str, carried: &Map<String, Value>, origin: &Origin) -> u64 {
    hash_of((key.ok_or_else(|| cause.replace(&origin.name, "")), carried))
}

impl Ledger {
    pub fn read(state: &State, is_retry: bool) -> Result<Self> {
        let folder = state.file().path.canonicalize()?;
        let mut ledger = Self { base: Url::from_file_path(folder).ok(), is_retry, ..Self::default() };
        let mut files = HashMap::new();
        for &offset in &state.standing.rows {
            ledger.enter(state.row(offset)?, &mut files);
        }
        Ok(ledger)
    }

    fn enter(&mut self, Row { record, key, origin, .. }: Row, files: &mut HashMap<u64, usize>) {
        let (row, is_ok) = (self.entries.len(), record.is_ok());
        let Some(origin) = origin else {
            let id = plain(&record.id);
            let location = Path::new(&id).canonicalize().ok().and_then(|path| self.location_of(&path));
            self.index.insert((hash_of(Clue::OldId(&id)), row));
            self.index.extend(location.map(|location| (hash_of(Clue::OldFile(&location)), row)));
            return self.entries.push(Entry { is_ok, is_matched: false, file: None });
        };
        let file =
            *files.entry(hash_of((&origin.location, &origin.hash))).or_insert_with(|| self.add_file(&origin, row));
        self.entries.push(Entry { is_ok, is_matched: false, file: Some(file) });
        self.awaited += usize::from(self.is_awaited(row));
        let known = &mut self.files[file];
        known.rows.push(row);
        known.origin.documents = origin.documents.or(known.origin.documents);
        known.needs_reading |= key.is_none() || (self.is_retry && !is_ok);

        let cause = record.error.map(|failure| failure.detail).unwrap_or_default();
        let content = content(key.as_deref(), &cause, &record.input, &origin);
        let ((id, is_own_id), location) = (id_within(&record.id, &origin), origin.location.as_deref());
        self.index.insert((hash_of(Clue::Document { location, id: &id, content }), row));
        self.index.insert((hash_of(Clue::Place { location, id: &id }), row));
        if known.is_gone || is_own_id || location.is_none() {
            self.index.insert((hash_of(Clue::MovedDocument { id: &id, content }), row));
        }
    }

    fn add_file(&mut self, origin: &Origin, first_row: usize) -> usize {
        let is_gone = self.path_of(origin).is_some_and(|path| !path.exists());
        if let Some(hash) = &origin.hash {
            self.index.insert((hash_of(Clue::File { location: origin.location.as_deref(), hash }), first_row));
            self.index.extend(is_gone.then(|| (hash_of(Clue::MovedFile { hash }), first_row)));
        }
        self.files.push(KnownFile { origin: origin.clone(), is_gone, rows: Vec::new(), needs_reading: false });
        self.files.len() - 1
    }

    /// How a state names a file.
    pub fn location_of(&self, path: &Path) -> Option<String> {
        let url = Url::from_file_path(path).ok()?;
        let Some(base) = &self.base else { return Some(url.into()) };
        let relative = base.make_relative(&url).map(|relative| format!("./{relative}"));
        // No relative path leads to another drive.
        relative.filter(|relative| base.join(relative).as_ref() == Ok(&url)).or(Some(url.into()))
    }

    fn path_of(&self, origin: &Origin) -> Option<PathBuf> {
        self.base.as_ref()?.join(origin.location.as_ref()?).ok()?.to_file_path().ok()
    }

    /// For each hash, the first file that has it and is still there.
    pub fn originals(&self) -> HashMap<String, Origin> {
        let by_hash = |file: &KnownFile| Some((file.origin.hash.clone()?, file.origin.clone()));
        self.files.iter().rev().filter(|file| !file.is_gone).filter_map(by_hash).collect()
    }

    /// The rows with values whose files are still there, and lie under none of these paths.
    pub fn outside(&self, roots: &[PathBuf]) -> Vec<usize> {
        // Through a URL, as the files' paths have come, since Windows has two spellings of a full path.
        let plain = |root: &PathBuf| Url::from_file_path(root.canonicalize().ok()?).ok()?.to_file_path().ok();
        let roots: Vec<_> = roots.iter().filter_map(plain).collect();
        let is_outside = |file: &&KnownFile| {
            let path = self.path_of(&file.origin).filter(|_| !file.is_gone && file.origin.hash.is_some());
            path.is_some_and(|path| !roots.iter().any(|root| path.starts_with(root)))
        };
        let rows = self.files.iter().filter(is_outside).flat_map(|file| &file.rows);
        rows.copied().filter(|&row| self.entries[row].is_ok).collect()
    }

    fn is_awaited(&self, row: usize) -> bool {
        let Entry { is_ok, file, .. } = self.entries[row];
        is_ok && file.is_some_and(|file| !self.files[file].is_gone && self.files[file].origin.hash.is_none())
    }

    /// Whether these inputs may yet turn out not to be the job's, in which case nothing should be added to it.
    pub fn awaits_rows(&self) -> bool {
        self.awaited > 0
    }

    /// The first row that a clue leads to, of those that nothing has matched.
    fn follow(&mut self, clue: Clue) -> Option<usize> {
        let hash = hash_of(clue);
        loop {
            let &(_, row) = self.index.range((hash, 0)..=(hash, usize::MAX)).next()?;
            if !self.entries[row].is_matched {
                return Some(row);
            }
            self.index.remove(&(hash, row));
        }
    }

    fn claim(&mut self, row: usize) {
        self.awaited -= usize::from(!self.entries[row].is_matched && self.is_awaited(row));
        self.entries[row].is_matched = true;
    }

    pub fn visit(&mut self, origin: &Origin) {
        self.visited.insert(origin.location.clone());
    }

    /// If all of a file's documents have their rows, matches those, so that it need not be read. Returns how many.
    pub fn match_file(&mut self, origin: &Origin) -> Option<usize> {
        let (hash, location) = (origin.hash.as_deref()?, origin.location.as_deref());
        let first = self.follow(Clue::File { location, hash }).or_else(|| self.follow(Clue::MovedFile { hash }))?;
        let file = &self.files[self.entries[first].file?];
        if file.needs_reading || file.origin.documents != Some(file.rows.len()) {
            return None;
        }
        let rows = file.rows.clone();
        rows.iter().for_each(|&row| self.claim(row));
        Some(rows.len())
    }

    pub fn match_document(&mut self, input: &Input, key: Option<&str>, origin: &Origin) -> Match {
        let content = content(key, input.document.as_ref().err().map_or("", |cause| cause), &input.carried, origin);
        let (id, location) = (&*id_within(&input.id, origin).0, origin.location.as_deref());
        let same = self.follow(Clue::Document { location, id, content });
        let (row, found) = if let Some(row) = same.or_else(|| self.follow(Clue::MovedDocument { id, content })) {
            (row, if self.is_retry && !self.entries[row].is_ok { Match::Replaces(row) } else { Match::Same(row) })
        } else if let Some(row) = self.follow(Clue::Place { location, id }) {
            (row, if self.entries[row].is_ok { Match::Changed(row) } else { Match::Replaces(row) })
        } else if let Some(row) = self.follow(Clue::OldId(&plain(&input.id))) {
            (row, Match::TakenOver(row))
        } else if let Some(row) = location.filter(|_| id.is_empty()).and_then(|file| self.follow(Clue::OldFile(file))) {
            (row, Match::TakenOver(row))
        } else {
            return Match::New;
        };
        self.claim(row);
        found
    }

    pub fn unmatched(&self) -> Unmatched {
        let mut unmatched = Unmatched::default();
        for (row, entry) in self.entries.iter().enumerate().filter(|(_, entry)| !entry.is_matched) {
            match entry.file.map(|file| &self.files[file]).filter(|file| !file.is_gone) {
                Some(_) if entry.is_ok => unmatched.missing.push(row),
                Some(file) if self.visited.contains(&file.origin.location) => unmatched.mended.push(row),
                _ => unmatched.gone.push(row),
            }
        }
        unmatched
    }
}
