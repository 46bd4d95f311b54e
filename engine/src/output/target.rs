//! What the files of one output and one schema have in common.

use std::sync::Arc;

use hogshead_topology::plan::{Compression, Format, Output};
use hogshead_topology::schema::{Schema, builtin};

use super::footprint::{self, Counted};
use super::{FileFormat, avro, far_times, format_for};
use crate::error::Result;
use crate::hash::fnv_1a;
use crate::memory::{Caches, Charge};

/// The output that every pipeline has, for its bad messages.
pub const DEAD_LETTERS: &str = "_dead_letters";

/// One for each lane.
pub struct Target {
    /// Equal for two targets only if they can share a file. It is compared and hashed, never taken apart or stored.
    pub id: Arc<str>,
    /// An output's name, or [`DEAD_LETTERS`].
    pub output: String,
    pub format: Arc<dyn FileFormat>,
    /// The format's answers, which every record needs.
    safe_bytes: usize,
    limits_times: bool,
    pub compiled: Arc<Compiled>,
}

/// One for all of a pipeline's lanes.
pub struct Compiled {
    pub schema_json: String,
    /// Names the saved schema's file, so how it is made never changes.
    pub stored_hash: u64,
    /// `None` for dead letters, whose schema is built in.
    pub charge: Option<Charge>,
    format: Arc<dyn FileFormat>,
}

impl Target {
    /// Schemas that differ only in their docs share files.
    pub fn id_of(output: &str, schema: &Schema) -> Arc<str> {
        format!("{output}/{}", schema.fingerprint()).into()
    }

    /// `id` is the [`Self::id_of`] this output and schema.
    pub fn of_output(
        id: Arc<str>,
        pipeline: &str,
        output: &Output,
        schema: Arc<Schema>,
        caches: &Arc<Caches>,
    ) -> Result<Self> {
        let key = format!("{pipeline}/{id}");
        let compiled = match caches.find(&key) {
            Some(compiled) => compiled,
            None => caches.share(key, Compiled::of_output(output, schema, caches)?),
        };
        Ok(Self::new(id, &output.name, compiled))
    }

    /// For the files of one Iceberg table. `base` is the output's own target, and `schema` that of the datums.
    pub fn of_table(
        id: Arc<str>,
        base: &Self,
        schema: &Schema,
        format: Arc<dyn FileFormat>,
        caches: &Arc<Caches>,
    ) -> Self {
        // The tree of columns is kept beside the format.
        let bytes = footprint::TARGET_BYTES + footprint::of_json_writer(schema) + 2 * footprint::of_columns(schema);
        let Compiled { schema_json, stored_hash, .. } = &*base.compiled;
        let charge = Some(caches.charge(bytes + schema_json.len()));
        let compiled = Compiled { schema_json: schema_json.clone(), stored_hash: *stored_hash, charge, format };
        Self::new(id, &base.output, Arc::new(compiled))
    }

    pub fn of_dead_letters() -> Self {
        let schema = builtin::dead_letter();
        let compiled = Compiled::new(DEAD_LETTERS, &schema, avro::format(&schema, Compression::Snappy));
        Self::new(Self::id_of(DEAD_LETTERS, &schema), DEAD_LETTERS, Arc::new(compiled))
    }

    fn new(id: Arc<str>, output: &str, compiled: Arc<Compiled>) -> Self {
        let format = Counted::new(compiled.format.clone(), compiled.charge.as_ref().map_or(0, Charge::bytes));
        let (safe_bytes, limits_times) = (format.safe_bytes(), format.limits_times());
        Self { id, output: output.into(), safe_bytes, limits_times, format: Arc::new(format), compiled }
    }

    /// Whether [`FileFormat::admit`] could refuse this datum, which follows `bytes_before` of its message.
    #[inline]
    pub fn may_refuse(&self, datum: &[u8], bytes_before: usize) -> bool {
        bytes_before + datum.len() >= self.safe_bytes || (self.limits_times && far_times::may_be_in(datum))
    }
}

impl Compiled {
    fn of_output(output: &Output, schema: Arc<Schema>, caches: &Arc<Caches>) -> Result<Self> {
        // Each Iceberg table has a format of its own, so that of the output serves only a preview.
        let format = if output.iceberg.is_some() { Format::Avro } else { output.format };
        let compiled = Self::new(&output.name, &schema, format_for(schema.clone(), format, output.compression)?);
        let json_bytes = compiled.schema_json.capacity();
        let format_bytes = match format {
            Format::Avro => json_bytes,
            Format::Parquet => json_bytes + footprint::of_json_writer(&schema) + footprint::of_columns(&schema),
            Format::Jsonl => footprint::of_json_writer(&schema),
        };
        Ok(Self { charge: Some(caches.charge(footprint::TARGET_BYTES + json_bytes + format_bytes)), ..compiled })
    }

    fn new(output: &str, schema: &Schema, format: Arc<dyn FileFormat>) -> Self {
        let mut schema_json = schema.to_json().to_string();
        schema_json.shrink_to_fit();
        let stored_hash = fnv_1a(&format!("{output}/{}", schema.to_json_without_docs()));
        Self { schema_json, stored_hash, charge: None, format }
    }
}
