//! One output bound to one mix of schemas.

use std::sync::Arc;

use super::exclude::Exclusions;
use super::folders::{self, Origin, PathValue};
use super::piece::Piece;
use super::project::Projector;
use super::resolve::Binder;
use super::term::Computed;
use super::typing::Typer;
use super::usage::Usage;
use super::{Operand, Scan, Slot};
use crate::expression::Type;
use crate::plan::{FieldPath, Output, PathPart, Pipeline};
use crate::schema::Schema;

#[derive(Debug)]
pub struct OutputShape {
    pub schema: Arc<Schema>,
    /// Written one after another, these make a datum of `schema`.
    pub pieces: Vec<Piece>,
    /// The expressions of `select`, whether or not a piece writes them.
    pub computed: Vec<Computed>,
    /// The types of the values that pieces trim, as they are before. Empty if none does.
    pub untrimmed: Schema,
    /// One for each part of the output's path. `None` for text and for the event time.
    pub path: Vec<Option<PathValue>>,
    pub filter: Option<Computed>,
    pub unnest: Option<Unnest>,
    /// The old and new name of each column that gave way to a folder's name, or to a column of `select`.
    pub renamed: Vec<(String, String)>,
}

#[derive(Debug)]
pub enum Unnest {
    Array {
        array: Slot,
        element: Scan,
    },
    /// This version of the schema has no such array, so the output gets no rows.
    Missing,
}

impl OutputShape {
    pub(super) fn bind(binder: &mut Binder, typer: &mut Typer, pipeline: &Pipeline, output: &Output) -> Self {
        let array = output.unnest.as_ref().map(|path| binder.begin_unnest(path));
        let is_condition = |of| match of {
            Type::Boolean | Type::Null => Ok(()),
            other => Err(format!("a condition is true or false, but this is {other}")),
        };
        let filter = output.filter.as_ref().map(|filter| typer.bind(binder, filter, is_condition));
        let exclusions = Exclusions::bind(binder, output);
        // `raw` records hold all that `_kafka` would.
        let kafka_metadata = pipeline.kafka_metadata && !pipeline.input.is_raw();
        let mut projector = Projector::new(binder, typer, exclusions);
        let mut record = projector.columns(output.select.as_deref(), kafka_metadata);

        let path = output.path.iter().map(|part| match part {
            PathPart::Value(path) => Some(path_value(&mut projector, path, Usage::Folder)),
            PathPart::Time { field: Some(path), .. } => Some(path_value(&mut projector, path, Usage::Time)),
            PathPart::Text(_) | PathPart::Time { field: None, .. } => None,
        });
        let path: Vec<_> = path.collect();
        // A name that `select` gives is a column, whatever the schemas are. Any other may be misspelt.
        for column in output.partition_fields() {
            projector.binder.operand(column, Usage::Folder);
        }
        let origins: Vec<_> = path.iter().map(|value| origin(projector.binder, value.as_ref()?)).collect();
        let mut renamed = record.renamed;
        renamed.extend(folders::give_way(output, &mut record.fields, &record.origins, &origins));

        let (schema, untrimmed, computed) = projector.finish(record.fields);
        let unnest = array.map(|array| match (array, binder.end_unnest()) {
            (Some(array), Some(element)) => Unnest::Array { array, element },
            _ => Unnest::Missing,
        });
        Self { schema: Arc::new(schema), pieces: record.pieces, computed, untrimmed, path, filter, unnest, renamed }
    }

    pub fn memory_bytes(&self) -> usize {
        let terms = self.computed.iter().chain(&self.filter).map(|computed| computed.term.memory_bytes());
        // The recipes for trimming are smaller than the types that they follow.
        let trimming = 2 * self.untrimmed.memory_bytes();
        self.schema.memory_bytes() + self.pieces.capacity() * size_of::<Piece>() + trimming + terms.sum::<usize>()
    }
}

/// A computed column wins over a field of its name.
fn path_value(projector: &mut Projector, path: &FieldPath, usage: Usage) -> PathValue {
    let Some(index) = projector.computed.iter().position(|(name, _)| path.names == [name.as_str()]) else {
        return PathValue::Field(projector.binder.operand(path, usage));
    };
    let of = projector.computed[index].1.term.of;
    let holds_time = of.is_on_calendar() || matches!(of, Type::Null | Type::Integer | Type::Double | Type::Text);
    match usage {
        Usage::Time if !holds_time => {
            projector.binder.misfit(path.at, format!("`{path}` is {of}, which holds no time"))
        }
        _ if !of.is_scalar() => {
            projector.binder.misfit(path.at, format!("`{path}` is {of}, which cannot name a folder"))
        }
        _ => {}
    }
    PathValue::Computed(index)
}

fn origin(binder: &Binder, value: &PathValue) -> Option<Origin> {
    match value {
        PathValue::Computed(index) => Some(Origin::Computed(*index)),
        PathValue::Field(Operand::Slot(slot)) => {
            let routes = &binder.scans[slot.source].as_ref()?.routes;
            Some(Origin::Field(slot.source, slot.capture.map(|capture| routes[capture].clone()).unwrap_or_default()))
        }
        PathValue::Field(_) => None,
    }
}
