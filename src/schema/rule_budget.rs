//! What a rule's values and patterns cost. The interpreter counts only the turns of loops, and one turn can copy a lot.

use super::decimal::{self, Outcome};
use crate::json::budget;
use cel::common::types::{CelBool, CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use regex::{Regex, RegexBuilder};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Gives its argument back, and counts its size.
pub const METER: &str = "@meter";
/// CEL's `matches`, which would compile its pattern anew at each call.
pub const MATCHES: &str = "@matches";

const STEPS_PER_VALUE: usize = 32;
/// Dividing takes time for each digit.
const STEPS_PER_DIGIT: usize = 8;
/// The sizes that a pattern is allowed in turn, since only compiling it shows what it needs.
const PATTERN_BYTES: [usize; 4] = [20_000, 200_000, 2_000_000, 10 << 20];
const PATTERNS_KEPT: usize = 32;

static PATTERNS: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());

pub fn add_functions(environment: &mut Env) {
    let meter = environment.add_overload(METER, METER, vec![DYN_TYPE], |mut values| {
        spend_on(values[0].as_ref());
        Ok(values.remove(0))
    });
    let matches = environment.add_overload(MATCHES, MATCHES, vec![DYN_TYPE, DYN_TYPE], matches);
    meter.and(matches).expect("the standard library has no such names");
}

pub fn spend_on(value: &dyn Val) {
    budget::spend(STEPS_PER_VALUE + STEPS_PER_DIGIT * decimal::digits(value));
    if let Some(text) = value.downcast_ref::<CelString>() {
        budget::spend(text.inner().len());
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        budget::spend(bytes.inner().len());
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().for_each(|item| spend_on(item.as_ref()));
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        for (key, member) in map.inner() {
            spend_on(key.inner());
            spend_on(member.as_ref());
        }
    } else if let Some(inner) = value.downcast_ref::<CelOptional>().and_then(CelOptional::option) {
        spend_on(inner);
    }
}

fn matches<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let failure = |cause: String| ExecutionError::function_error("matches", cause);
    let [Some(text), Some(pattern)] = [0, 1].map(|index| arguments[index].downcast_ref::<CelString>()) else {
        return Err(failure("expected a string and a pattern".into()));
    };
    let pattern = compiled(pattern.inner()).map_err(|error| failure(error.to_string()))?;
    Ok(CowVal::owned(CelBool::from(pattern.is_match(text.inner()))))
}

fn compiled(pattern: &str) -> Result<Arc<Regex>, regex::Error> {
    if let Some(known) = PATTERNS.lock().unwrap().get(pattern) {
        return Ok(Arc::clone(known));
    }
    let mut outcome = Err(regex::Error::CompiledTooBig(0));
    for bytes in PATTERN_BYTES {
        if matches!(outcome, Err(regex::Error::CompiledTooBig(_))) {
            // Parsing `\w` alone builds a table of some kilobytes.
            budget::spend(2 * bytes + 4000 * pattern.len());
            outcome = RegexBuilder::new(pattern).size_limit(bytes).build();
        }
    }
    let (regex, mut kept) = (Arc::new(outcome?), PATTERNS.lock().unwrap());
    if kept.len() == PATTERNS_KEPT {
        kept.clear();
    }
    kept.insert(pattern.to_owned(), Arc::clone(&regex));
    Ok(regex)
}
