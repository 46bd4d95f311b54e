//! The fields of a table that a pipeline uses. Only these are kept, so no other reaches its snapshots.

use std::sync::Arc;

use super::{Route, Scan};
use crate::iceberg::EVENT_TIME;
use crate::plan::{
    AsOf, Encoding, Expression, FieldPath, Input, Json, Output, PathPart, Pipeline, Plan, Selection, Table,
    UnknownFields,
};
use crate::schema::{Kind, NodeId, Schema, names};

/// Sorted paths into a row, none inside another. An empty path is the whole row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fields(pub Vec<Vec<String>>);

/// A table as this process holds it for the pipelines that use the same fields of it.
#[derive(Debug, Clone)]
pub struct TableCopy {
    /// The table's name, with its first pipeline's after a slash if there are several copies.
    pub label: String,
    pub table: Arc<Table>,
    pub fields: Fields,
    pub pipelines: Vec<Arc<Pipeline>>,
}

impl Plan {
    pub fn table_copies(&self) -> Vec<TableCopy> {
        self.tables.iter().flat_map(|table| self.copies_of(table)).collect()
    }

    fn copies_of(&self, table: &Arc<Table>) -> Vec<TableCopy> {
        let mut copies: Vec<TableCopy> = Vec::new();
        for pipeline in self.pipelines.iter().filter(|pipeline| pipeline.joins_table(table)) {
            let fields = pipeline.fields_of(table);
            // Each pipeline keeps the columns that it has learnt at its own destination.
            let can_share = !table.input.has_rest() && !table.key_input.is_learnt();
            match copies.iter_mut().find(|copy| can_share && copy.fields == fields) {
                Some(copy) => copy.pipelines.push(pipeline.clone()),
                None => {
                    let label = format!("{}/{}", table.name, pipeline.name);
                    copies.push(TableCopy { label, table: table.clone(), fields, pipelines: vec![pipeline.clone()] });
                }
            }
        }
        if let [only] = &mut copies[..] {
            only.label.clone_from(&table.name);
        }
        copies
    }
}

impl Pipeline {
    pub fn joins_table(&self, table: &Table) -> bool {
        self.joins.iter().any(|join| join.table.name == table.name)
    }

    fn fields_of(&self, table: &Table) -> Fields {
        let mut paths = Vec::new();
        for join in self.joins.iter().filter(|join| join.table.name == table.name) {
            if self.outputs.iter().any(|output| output.select.is_none()) {
                paths.extend(join.row_paths(&[]));
            }
            for names in self.named_paths().filter_map(|path| path.names.strip_prefix(std::slice::from_ref(&join.name)))
            {
                paths.extend(join.row_paths(names));
            }
        }
        paths.sort();
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        Fields(paths)
    }

    /// Every field that the pipeline reads by name. Excluded ones are not read.
    pub fn named_paths(&self) -> impl Iterator<Item = &FieldPath> {
        let of_joins = self.joins.iter().flat_map(|join| {
            join.on.iter().flat_map(Expression::paths).chain(join.as_of.as_ref().and_then(AsOf::field))
        });
        self.event_time.iter().chain(of_joins).chain(self.outputs.iter().flat_map(Output::named_paths))
    }
}

impl Output {
    fn named_paths(&self) -> impl Iterator<Item = &FieldPath> {
        let select = self.select.as_deref().unwrap_or_default();
        let computed = select.iter().filter_map(|selection| match selection {
            Selection::Computed { expression, name } => Some((name.as_str(), expression)),
            _ => None,
        });
        let in_path = self.path.iter().filter_map(|part| match part {
            PathPart::Value(path) => Some(path),
            PathPart::Time { field, .. } => field.as_ref(),
            PathPart::Text(_) => None,
        });
        let columns: Vec<&str> = computed.clone().map(|(name, _)| name).collect();
        let in_path = in_path.filter(move |path| columns.iter().all(|&column| path.names != [column]));
        let expressions = self.filter.iter().chain(computed.map(|(_, expression)| expression));
        let selected = select.iter().filter_map(Selection::path);
        let of_expressions = expressions.flat_map(Expression::paths);
        in_path.chain(of_expressions).chain(selected).chain(&self.unnest).chain(self.partition_fields())
    }

    /// The partition columns that are fields of the record under the same name.
    pub(super) fn partition_fields(&self) -> impl Iterator<Item = &FieldPath> {
        let is_own_field = |selection: &Selection| matches!(selection, Selection::AllOf(path) if path.names.is_empty());
        let is_field = move |column: &&FieldPath| match &self.select {
            _ if column.names == [EVENT_TIME] => false,
            None => true,
            Some(select) => {
                let could_name = |selection: &Selection| match selection {
                    Selection::Field { path, alias } => alias.as_ref().or(path.names.last()) == column.names.first(),
                    Selection::Computed { name, .. } => Some(name) == column.names.first(),
                    Selection::AllOf(path) => !path.names.is_empty(),
                };
                select.iter().any(is_own_field) && !select.iter().any(could_name)
            }
        };
        let partition = self.iceberg.iter().flat_map(|iceberg| iceberg.partition.iter().flatten());
        partition.map(|field| &field.column).filter(is_field)
    }
}

/// How rows of one schema lose the fields that are not used.
#[derive(Debug)]
pub struct Cut {
    /// Of what is left.
    pub schema: Arc<Schema>,
    /// Its routes are the values to leave out, in the order in which they lie.
    pub scan: Scan,
}

/// What becomes of the default of a field whose type has lost fields.
#[derive(Clone, Copy, PartialEq)]
enum Defaults {
    Drop,
    /// JSON that lacks the field still needs it.
    Keep,
}

impl Fields {
    pub fn whole() -> Self {
        Self(vec![Vec::new()])
    }

    /// A path of `wanted` that these do not hold in full.
    pub fn lacks<'w>(&self, wanted: &'w Self) -> Option<&'w [String]> {
        wanted.0.iter().find(|path| !self.0.iter().any(|own| path.starts_with(own))).map(Vec::as_slice)
    }

    /// How to read the table's values so that no field but these and its own settings' can spoil a row.
    pub fn input_for(&self, table: &Table) -> Input {
        let mut input = table.input.clone();
        let Encoding::Json(Json { schema: Some(schema), unknown_fields: UnknownFields::Ignore, .. }) =
            &mut input.encoding
        else {
            return input;
        };
        let own = table.key.iter().chain(&table.valid_from).map(|path| path.names.clone());
        let row = if table.input.has_changes { schema.of_row() } else { schema.clone() };
        *schema = Self(self.0.iter().cloned().chain(own).collect()).cut_to(&row, Defaults::Keep).schema;
        input
    }

    pub fn cut(&self, schema: &Arc<Schema>) -> Cut {
        self.cut_to(schema, Defaults::Drop)
    }

    fn cut_to(&self, schema: &Arc<Schema>, defaults: Defaults) -> Cut {
        let (mut left, mut routes) = (Schema::clone(schema), Vec::new());
        let paths: Vec<_> = self.0.iter().map(Vec::as_slice).collect();
        let root = keep(&mut left, schema.root(), &paths, &[], &mut routes, defaults);
        left.set_root(root);
        let left = if routes.is_empty() { schema.clone() } else { Arc::new(left) };
        Cut { schema: left, scan: Scan { schema: schema.clone(), root: schema.root(), routes } }
    }
}

/// A copy of the type with only these paths in it. `route` leads to it, and the routes of the rest go to `dropped`.
fn keep(
    schema: &mut Schema,
    node: NodeId,
    paths: &[&[String]],
    route: &[usize],
    dropped: &mut Vec<Route>,
    defaults: Defaults,
) -> NodeId {
    if paths.iter().any(|path| path.is_empty()) {
        return node;
    }
    let (mut copy, dropped_before) = (schema.node(node).clone(), dropped.len());
    match &mut copy.kind {
        Kind::Union(branches) => {
            for (step, branch) in branches.iter_mut().enumerate() {
                *branch = keep(schema, *branch, paths, &[route, &[step]].concat(), dropped, defaults);
            }
        }
        Kind::Record { name, fields } => {
            let named: Vec<_> =
                paths.iter().map(|path| (names::position_of(fields.iter(), &path[0]), &path[1..])).collect();
            for (step, mut field) in std::mem::take(fields).into_iter().enumerate() {
                let inner: Vec<_> =
                    named.iter().filter(|(index, _)| *index == Some(step)).map(|(_, rest)| *rest).collect();
                let route = [route, &[step]].concat();
                if inner.is_empty() {
                    dropped.push(route);
                    continue;
                }
                let kept = keep(schema, field.node, &inner, &route, dropped, defaults);
                if std::mem::replace(&mut field.node, kept) != kept && defaults == Defaults::Drop {
                    field.attributes.retain(|key, _| key != "default");
                }
                fields.push(field);
            }
            // The whole type may be used elsewhere, and keeps its name. Outputs show no inner record that is cut.
            if !route.is_empty() {
                name.push_str("_part");
            }
        }
        _ => {}
    }
    if dropped.len() == dropped_before { node } else { schema.add_node(copy) }
}
