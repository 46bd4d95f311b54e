//! The topology file, from text to a checked [`Plan`], and the Avro schemas that a plan implies.

pub mod expression;
mod fault;
mod formats;
pub mod iceberg;
mod input;
mod json_schema;
pub mod plan;
pub mod protobuf;
mod read;
pub mod schema;
pub mod shape;
pub mod time;

pub use fault::{Fault, Faults, Origin};
pub use json_schema::json_schema;
pub use plan::Plan;
pub use read::{Environment, LISTEN_FORM, conditions, from_text, listen_address};

/// The known name that `wrong` was most likely meant to be.
fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    let scored = known.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// The end of a message about a name that is unknown. Empty if no known one is near.
fn advice<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(wrong, known).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
