//! Judges a reply against its document: what is invented goes, what a repair bent is refused, and the rest gets its source.

pub mod confidence;
pub mod grounding;
mod repair_guard;
pub mod request;
pub mod sources;

use crate::evidence::{DateOrder, IndexedText, Span};
use crate::extract::guide::field_stats::Fields;
use crate::json::Path;
use crate::schema::Schema;
use crate::schema::fault::Rejection;
use crate::warning::Warning;
use request::RequestCheck;
use serde_json::Value;

/// What one text gave. If the text is a piece of a document, the value is not yet valid.
#[derive(Default)]
pub struct Answer {
    pub value: Value,
    pub evidence: Vec<(Path, Span)>,
    /// Where a piece names the option that an enum took.
    pub named: Vec<(Path, Span)>,
    pub confidence: Vec<(Path, f32)>,
    pub warnings: Vec<Warning>,
}

/// What a reply is held against.
pub struct Checker<'a> {
    pub fields: &'a Fields,
    pub document: &'a IndexedText,
    /// `None` for a piece of a long document, since only the merged value has to be valid.
    pub schema: Option<&'a Schema>,
    pub date_order: Option<DateOrder>,
    /// What the rejected attempts said, as far as it could be read.
    pub earlier_values: &'a [Value],
    /// Set if the text is a request. All `fields` are then inferred, so nothing is withdrawn.
    pub request: Option<&'a RequestCheck>,
}

impl Checker<'_> {
    pub fn check(&self, mut value: Value) -> Result<Answer, Rejection> {
        let Self { fields, document, schema, date_order, earlier_values, request } = *self;
        let validate = |value: &Value| schema.map_or(Ok(()), |schema| schema.validate(value));
        grounding::quote_copies(&mut value, fields, document);
        let declined = grounding::declined(&mut value, fields);
        let mut warnings = grounding::withdraw(&declined, &mut value, fields, document)?;
        warnings.extend(repair_guard::drop_stutters(&mut value, &fields.shapes, document));
        warnings.extend(grounding::order_dates(&mut value, fields, document, date_order));
        validate(&value)?;
        let (guarded, stated_in) =
            request.map_or((&fields.shapes, document), |request| (&request.guarded, &request.messages));
        warnings.extend(repair_guard::check(&mut value, earlier_values, guarded, stated_in)?);
        let inventions = grounding::inventions(&mut value, fields, document);
        if !inventions.is_empty() {
            warnings.extend(grounding::withdraw(&inventions, &mut value, fields, document)?);
            validate(&value).map_err(|_| grounding::rejection(&inventions))?;
        }
        let shapes = request.map_or(&fields.shapes, |request| &request.declared);
        let (evidence, unstated) = sources::locate(&mut value, shapes, document);
        let named =
            if schema.is_none() { sources::named_options(&mut value, &fields.shapes, document) } else { Vec::new() };
        Ok(Answer { value, evidence, named, warnings: [unstated, warnings].concat(), confidence: Vec::new() })
    }
}
