//! Every number that was tuned for accuracy, and what it is for.
//!
//! Unless a comment gives another unit, a weight is added to or taken from a log-probability, so 1.0 changes the odds
//! by a factor of e, and a model that is sure overrules it.
//!
//! They were chosen together, with SmolLM2 360M and 1.7B, on other documents than those that docs/accuracy.md scores.
//! That page has the accuracy that they reach together.

/// Biases by what the document states.
pub mod bias {
    /// Against a value that the document lacks, in a field whose examples were all in their texts.
    pub const UNSTATED: f32 = 4.0;
    /// The same for a string with no examples, which may as well be a summary or an implied code.
    pub const UNSTATED_WITHOUT_EXAMPLES: f32 = 2.0;
    /// Against ending a number at what is a thousands separator in the document, which turns 1,234 into 1.
    pub const CUT_AT_A_SEPARATOR: f32 = 8.0;
    /// Against a passage that an earlier value has quoted.
    pub const REUSED: f32 = 1.0;
    /// A list is ended after this many rows that decline their required facts. A small model would write such rows
    /// until the attempt failed.
    pub const MAX_EMPTY_ROWS: usize = 2;
    /// Against a further row after those.
    pub const PAST_THE_LAST_ROW: f32 = 100.0;
    /// A passage has won against null once this many bytes are written. Beyond them, a model that mends a scan's
    /// spelling would lose the whole value.
    pub const DECIDING_BYTES: usize = 24;
}

/// The contest between a whole value and null.
pub mod contest {
    /// A required value is given up below this score, however unlikely null is.
    pub const REQUIRED_FLOOR: f32 = -9.0;
    /// How much it counts that the model wavers between passages, which it seldom does when the value is there.
    pub const WAVERING: f32 = 1.0;
    /// A model trained on a few dozen documents writes null too readily, above all in fields that they seldom fill.
    /// This is the bias toward beginning a value that the text has.
    pub const TRAINED_VALUE_BIAS: f32 = 1.3;
    /// With such a model, this comes off the null penalty of an optional value once it is begun.
    pub const TRAINED_NULL_RELIEF: f32 = 2.5;
}

/// What is concluded from a task's examples.
pub mod field_stats {
    /// Fewer examples than this can agree by chance.
    pub const ENOUGH_EXAMPLES: usize = 3;
    /// A field is copied if this many in five of its values are passages. The rest may be labels of a misread scan.
    pub const COPIED_IN_FIVE: usize = 4;
    /// A field is inferred if no value is in its text, and they average this many words.
    pub const WORDS_OF_PROSE: usize = 6;

    /// For a value that the text has, against null.
    pub const IN_THE_TEXT: f32 = 1.3;
    /// For one that rests on the model's word alone, such as `true`.
    pub const UNSUPPORTED: f32 = -1.0;
    /// The same with no examples. A model that has not been shown null fills in nearly anything.
    pub const UNSUPPORTED_WITHOUT_EXAMPLES: f32 = -2.5;
    /// A model fills a field about as often as the examples did, whatever the text says. This share of their log-odds
    /// is taken back, which is most of the guide's gain on snips.
    pub const IMITATION: f32 = 0.7;
    /// Added to the counts of filled and of empty values.
    pub const SMOOTHING: f32 = 0.5;

    /// Models repeat the examples' options of an enum, so one that the text names is favoured. Counting starts from
    /// this many made-up examples.
    pub const PRIOR_EXAMPLES: f32 = 2.0;
    /// In how many of those the text names the right option: three times in five.
    pub const PRIOR_RIGHT_NAMED: f32 = 1.2;
    /// In how many it names a wrong one: once in ten.
    pub const PRIOR_WRONG_NAMED: f32 = 0.2;
}

/// Where a copied value starts and ends. Small models find the right part of a receipt, and then stop a line early.
pub mod span_prior {
    /// Against each end that is not at the edge of a line, where the examples' always are.
    pub const OFF_A_LINE: f32 = 3.0;
    /// Against each end that is not at the edge of a date, in a field of dates.
    pub const OFF_A_DATE: f32 = 5.0;
    /// Against each end that cuts a code such as HB-2071.
    pub const INSIDE_A_CODE: f32 = 2.0;
    /// Against ending before the mark in 27", where a model has only forgotten the escape.
    pub const BEFORE_AN_INCH_MARK: f32 = 5.0;
    /// The most that counts against a length unlike the examples'.
    pub const MOST_FOR_LENGTH: f32 = 3.0;
    /// The least standard deviation that is assumed for the logarithms of lengths.
    pub const LEAST_SPREAD: f32 = 0.25;
    /// The most that the words of one line count, each 1 for or against.
    pub const MOST_FOR_A_LINE: f32 = 1.5;
    /// An unfinished passage is credited with what this many further lines could add.
    pub const LINES_AHEAD: usize = 3;
}

/// When a reply counts as a loop.
pub mod early_stop {
    /// This many digits in a row pass even if the document has no such run.
    pub const FREE_DIGITS: usize = 24;
    /// A string loops once it ends in this many copies of something.
    pub const LOOP_COPIES: usize = 4;
    /// The copies must have this many bytes in all.
    pub const LOOP_BYTES: usize = 48;
    /// The longest something that is looked for, in bytes.
    pub const MAX_LOOP_PERIOD: usize = 256;
    /// Copies of an item that pass beyond those that the document states, as "2 × tent" may be two rows.
    pub const SPARE_COPIES: usize = 2;
}

/// Judging a finished reply.
pub mod check {
    /// A value with fewer characters, such as 2 or EUR, can equal an example's by chance.
    pub const DISTINCTIVE_CHARACTERS: usize = 4;
    /// How many bytes before a value its label may stand.
    pub const LABEL_BYTES: usize = 160;
}

/// Cutting a long document. Small models overlook facts in a long text, and attention slows down.
pub mod pieces {
    /// A document is read whole up to this many times the size of a piece.
    pub const READ_WHOLE: usize = 3;
    /// The same if a field is inferred, since a summary needs all that fits.
    pub const READ_WHOLE_TO_INFER: usize = 12;
    /// Neighbours share about a piece's size over this, so that what one cuts through is whole in the other.
    pub const OVERLAP_DIVISOR: usize = 12;
    /// The start of the document, which is shown before each piece, takes at most the piece's size over this.
    pub const LEAD_DIVISOR: usize = 7;
}

/// Choosing among the values that the pieces gave for one field. Each is added to the logarithm of the model's confidence.
pub mod merge {
    /// The least confidence that counts, so that a value which grounding put right is not ruled out.
    pub const LEAST_CONFIDENCE: f32 = 0.01;
    /// For a value with evidence, and for `true`: a piece that lacks a fact often says false, and seldom true.
    pub const STATED: f32 = 4.0;
    /// For each word of the field's name shortly before the value.
    pub const PER_LABEL_WORD: f32 = 1.5;
    /// A document names its own subject first.
    pub const IN_FIRST_PIECE: f32 = 1.0;
    /// For a value at the edge of its piece, which may have cut it.
    pub const AT_A_CUT: f32 = -1.0;
    /// Times the logarithm of the number of places that gave the value.
    pub const PER_LOG_PLACE: f32 = 0.5;
}

/// Asking again for one field. A small model passes over a clause in a page, and finds it in a paragraph.
pub mod retrieval {
    pub const PASSAGE_BYTES: usize = 700;
    pub const PASSAGES_PER_FIELD: usize = 2;
    /// How many times more a word of a field's name counts than one of its description.
    pub const NAME_WEIGHT: f32 = 4.0;
}
