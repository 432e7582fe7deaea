//! How sure the model was of each value: the product of the probabilities of the tokens that it chose for it.

use crate::evidence::normalise::letters_and_digits;
use crate::extract::guide::cursor::{Cursor, Event};
use crate::generate::Likelihood;
use crate::json::Path;
use crate::schema::shape::Shapes;
use serde_json::Value;
use std::collections::{HashMap, VecDeque};

/// For each scalar of `value`, which is the reply less what was taken out of it. Empty without likelihoods.
pub fn of_leaves(value: &Value, reply: &str, likelihoods: &[Likelihood], shapes: &Shapes) -> Vec<(Path, f32)> {
    if likelihoods.is_empty() {
        return Vec::new();
    }
    // Rows may have moved and copies been respelt, so a value is known by its field and its letters.
    let field = |path: &Path| path.keys().map(str::to_owned).collect::<Vec<_>>();
    let gist = |scalar: &Value| letters_and_digits(&scalar.to_string().replace(r"\n", "").to_lowercase());
    let (mut written, mut cursor) = (HashMap::<_, VecDeque<_>>::new(), Cursor::default());
    let reply = [reply.as_bytes(), b"\n"].concat();
    for end in 1..=reply.len() {
        cursor.read(shapes, &reply[..end], &mut |cursor, event| {
            let Event::Scalar(span) = event else { return };
            // A number is chosen with the space before it, and by the token that ends it.
            let (start, end) = (span.start.saturating_sub(1), span.end + usize::from(reply[span.start] != b'"'));
            let first = likelihoods.partition_point(|chosen| chosen.bytes.end <= start);
            let sum: f32 = likelihoods[first..]
                .iter()
                .take_while(|chosen| chosen.bytes.start < end)
                .map(|chosen| chosen.log_probability)
                .sum();
            let scalar = serde_json::from_slice(&reply[span]).ok().as_ref().map(gist);
            written.entry((field(&cursor.path(cursor.open.len())), scalar)).or_default().push_back(sum.exp());
        });
    }
    // The model never wrote a value that was withdrawn or put right.
    let confidence = |(path, leaf): (Path, &Value)| {
        let own = written.get_mut(&(field(&path), Some(gist(leaf)))).and_then(VecDeque::pop_front);
        (path, own.unwrap_or(0.0))
    };
    Path::leaves(value).into_iter().map(confidence).collect()
}
