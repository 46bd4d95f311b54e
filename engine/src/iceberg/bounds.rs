//! A data file's counts and bounds, from its Parquet footer. A wrong bound hides rows in silence, so any that is in
//! doubt is left out.

use std::collections::BTreeMap;

use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use super::spec::manifest::{ColumnMetrics, DataFile};
use super::spec::metadata::Metadata;
use super::spec::partition::Partition;
use super::spec::types::Primitive;
use super::spec::value::{Extremes, Single, has_order, push_parquet};
use crate::output::parquet::statistics::above;

/// Iceberg's own default. Bounds of more columns would make every manifest slow to read.
const MEASURED_COLUMNS: i64 = 100;

/// The columns of a table that get metrics, by field id.
#[derive(Debug, Clone)]
pub struct Measured(BTreeMap<i32, Measure>);

#[derive(Debug, Clone)]
struct Measure {
    of: Primitive,
    has_bounds: bool,
    /// In characters or bytes.
    cut_at: Option<usize>,
}

impl Measured {
    /// Follows the table's `write.metadata.metrics` properties, by which people keep values out of the metadata.
    pub fn of_table(metadata: &Metadata) -> Self {
        let property = |name: &str| metadata.properties.get(&format!("write.metadata.metrics.{name}"));
        let most = metadata.number("write.metadata.metrics.max-inferred-column-defaults").unwrap_or(MEASURED_COLUMNS);
        let measure = |(rank, (id, (path, of))): (i64, (i32, (String, Primitive)))| {
            let chosen = property(&format!("column.{path}")).or(property("default"));
            let mode = chosen.map(|mode| mode.trim().to_lowercase()).or((rank < most).then(String::new))?;
            let cut_at = mode.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')')?.parse().ok());
            (mode != "none").then(|| (id, Measure { has_bounds: mode != "counts" && has_order(&of), cut_at, of }))
        };
        Self((0..).zip(metadata.schema().primitives()).filter_map(measure).collect())
    }

    pub fn describe(&self, path: String, partition: Partition, bytes: u64, footer: &ParquetMetaData) -> DataFile {
        let mut columns = BTreeMap::new();
        for (index, column) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
            let info = column.get_basic_info();
            if let Some((&id, measure)) = info.has_id().then(|| self.0.get_key_value(&info.id())).flatten() {
                let chunks: Vec<_> = footer.row_groups().iter().map(|group| group.column(index)).collect();
                columns.insert(id, measure.metrics(&chunks));
            }
        }
        DataFile {
            path,
            partition,
            records: footer.file_metadata().num_rows(),
            bytes: bytes as i64,
            columns,
            split_offsets: footer.row_groups().iter().filter_map(|group| group.file_offset()).collect(),
        }
    }
}

impl Measure {
    fn metrics(&self, chunks: &[&ColumnChunkMetaData]) -> ColumnMetrics {
        let sum = |count: fn(&ColumnChunkMetaData) -> Option<u64>| {
            chunks.iter().map(|it| count(it).map(|it| it as i64)).sum()
        };
        let is_float = matches!(self.of, Primitive::Float | Primitive::Double);
        let Extremes { lower, upper } =
            self.extremes(chunks).filter(|_| self.has_bounds).map(|it| self.cut(it)).unwrap_or_default();
        ColumnMetrics {
            bytes: Some(chunks.iter().map(|chunk| chunk.compressed_size()).sum()),
            values: Some(chunks.iter().map(|chunk| chunk.num_values()).sum()),
            nulls: sum(|chunk| chunk.statistics()?.null_count_opt()),
            nans: if is_float { sum(|chunk| chunk.statistics()?.nan_count_opt()) } else { None },
            lower,
            upper,
        }
    }

    /// An upper bound that is cut is rounded up, or left out if it cannot be.
    fn cut(&self, Extremes { lower, upper }: Extremes) -> Extremes {
        let is_text = self.of == Primitive::String;
        let start_of = |bound: &Single| {
            let count = self.cut_at.filter(|_| is_text || self.of == Primitive::Binary)?;
            let end = if is_text { str::from_utf8(&bound.0).ok()?.char_indices().nth(count)?.0 } else { count };
            (end < bound.0.len()).then(|| bound.0[..end].to_vec())
        };
        Extremes {
            lower: lower.map(|bound| start_of(&bound).map_or(bound, Single)),
            upper: upper
                .and_then(|bound| start_of(&bound).map_or(Some(bound), |start| above(&start, is_text).map(Single))),
        }
    }

    /// `None` if some row group has values and no bounds, as one with a NaN does.
    fn extremes(&self, chunks: &[&ColumnChunkMetaData]) -> Option<Extremes> {
        let mut extremes = Extremes::default();
        for chunk in chunks {
            let statistics = chunk.statistics()?;
            if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
                continue;
            }
            for bound in [statistics.min_bytes_opt()?, statistics.max_bytes_opt()?] {
                let mut value = Vec::new();
                push_parquet(&mut value, &self.of, chunk.column_type(), bound)?;
                extremes.add(&self.of, &value);
            }
        }
        Some(extremes)
    }
}
