//! Reads JSON into a schema with learnt columns. What fits no column exactly is kept in `_rest`, as JSON text under its
//! own keys, unless the topology names it: then it is converted as declared JSON would be, or refused.

mod named;
mod read;
mod slots;

use std::sync::Arc;

use hogshead_topology::schema::{Kind, Schema};

pub use self::named::Named;
use self::read::Open;
use self::slots::{Compiler, Object};
use super::lexer::Lexer;
use super::{Content, Count, JsonReader, Options, as_text};
use crate::error::BadMessage;

/// `_rest` keeps this much room between messages.
const KEPT_BYTES: usize = 16 << 10;

pub struct OpenReader {
    typed: JsonReader,
    root: Object,
    is_root_declared: bool,
    has_rest: bool,
    /// Says whether a key with no column may get one.
    can_learn: fn(&str) -> bool,
    rest: Vec<u8>,
    /// Whether the last message had a value for which a column may be learnt.
    pub wants_columns: bool,
}

impl OpenReader {
    /// The schema's first `declared_nodes` nodes are those of a declared one.
    pub fn new(
        schema: &Arc<Schema>,
        declared_nodes: usize,
        named: Named,
        options: Options,
        can_learn: fn(&str) -> bool,
    ) -> Self {
        let Kind::Record { fields, .. } = schema.kind(schema.root()) else { unreachable!("columns lie in a record") };
        Self {
            typed: JsonReader::new(schema, options),
            root: Compiler { schema, declared_nodes }.object(fields, named),
            is_root_declared: declared_nodes > 0,
            has_rest: fields.last().is_some_and(|field| field.is_rest()),
            can_learn,
            rest: Vec::new(),
            wants_columns: false,
        }
    }

    /// Appends all the text's datums, or nothing.
    pub fn read(&mut self, bytes: &[u8], content: Content, out: &mut Vec<u8>) -> Result<Count, BadMessage> {
        let Self { typed, root, rest, wants_columns, .. } = self;
        *wants_columns = false;
        let (takes_any_value, has_rest) = (self.has_rest && !self.is_root_declared, self.has_rest);
        let can_learn = self.can_learn;
        let text = as_text(bytes)?;
        let count = typed.parse(text, content, out, |parser| {
            parser.records(true, |parser| {
                rest.clear();
                Open { parser, rest, can_learn, wants_columns }.record(root, takes_any_value, has_rest)
            })
        });
        rest.clear();
        rest.shrink_to(KEPT_BYTES);
        // Nothing is learnt from broken JSON, so the lack of a column is not its cause.
        let cause = |bad| if *wants_columns { check_syntax(text).err().unwrap_or(bad) } else { bad };
        count.map(|count| Count { ignored: 0, ..count }).map_err(cause)
    }
}

#[cold]
fn check_syntax(text: &str) -> Result<(), BadMessage> {
    Ok(Lexer::new(text).skip_to_end()?)
}
