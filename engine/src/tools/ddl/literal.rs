//! One Avro schema to which every version of an output resolves, for a table's definition.
//!
//! Without it Hive and Trino make their own from the columns, which has names in lower case, no enums and only
//! milliseconds. Avro matches the records, enums and fixed types in a union by name, so each keeps its name, and is
//! defined once with all that any version gave it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use hogshead_topology::schema::{Field, Kind, Logical, Node, NodeId, Schema};
use serde_json::{Value, json};

use super::avro::own_type;
use super::dialect::Dialect;
use super::walk::value_branches;
use crate::output::parquet::columns::PLACEHOLDER;
use crate::tools::readers::dotted;

/// One version's type at some place.
#[derive(Clone, Copy)]
struct Use<'a> {
    schema: &'a Schema,
    id: NodeId,
}

impl<'a> Use<'a> {
    fn node(self) -> &'a Node {
        self.schema.node(self.id)
    }

    fn with(self, id: NodeId) -> Self {
        Self { id, ..self }
    }
}

pub struct Literal {
    /// With every logical type, from which the columns follow.
    pub merged: Schema,
    /// With only those that the engine reads, since it fails on some of the others.
    pub text: String,
}

/// `is_column` says which of the top-level fields the table has.
pub fn literal(versions: &[Schema], dialect: Dialect, is_column: &dyn Fn(&str) -> bool) -> Result<Literal, String> {
    let mut named: BTreeMap<&str, Vec<Use>> = BTreeMap::new();
    for schema in versions {
        for id in schema.reachable() {
            if let Some(name) = schema.kind(id).full_name() {
                named.entry(name).or_default().push(Use { schema, id });
            }
        }
    }
    let roots: Vec<_> = versions.iter().map(|schema| Use { schema, id: schema.root() }).collect();
    let chosen_names = named.keys().map(|&name| (name, name)).collect();
    let mut writer = Writer { named, chosen_names, defined: HashSet::new(), dialect, is_column, keeps_all: true };
    // A type is written with its aliases when it is first met, and a later place may show that it has more.
    let merged = loop {
        let names_before = writer.chosen_names.clone();
        let merged = writer.root(&roots)?;
        if writer.chosen_names == names_before {
            break Schema::parse(&merged.to_string()).map_err(|error| error.to_string())?;
        }
    };
    writer.keeps_all = false;
    Ok(Literal { merged, text: writer.root(&roots)?.to_string() })
}

struct Writer<'a> {
    /// Every definition of each full name.
    named: BTreeMap<&'a str, Vec<Use<'a>>>,
    /// The literal's name for each. Names that stand at one place in different versions get the same.
    chosen_names: BTreeMap<&'a str, &'a str>,
    defined: HashSet<&'a str>,
    dialect: Dialect,
    is_column: &'a dyn Fn(&str) -> bool,
    /// Whether logical types that the engine does not read are written too.
    keeps_all: bool,
}

impl<'a> Writer<'a> {
    fn root(&mut self, roots: &[Use<'a>]) -> Result<Value, String> {
        self.defined.clear();
        self.value(roots, "")
    }

    /// The type of a field or an item, which some versions lack if it `is_missing`.
    fn union(&mut self, uses: &[Use<'a>], is_missing: bool, path: &str) -> Result<Value, String> {
        let values = |it: Use<'a>| value_branches(it.schema, it.id);
        let typed: Vec<_> = uses.iter().copied().filter(|&it| !values(it).is_empty()).collect();
        let Some(&first) = typed.first() else { return Ok(json!(["null", "int"])) };
        if typed.iter().all(|&it| values(it).len() == 1) {
            let only: Vec<_> = typed.iter().map(|&it| it.with(values(it)[0])).collect();
            return Ok(json!(["null", self.value(&only, path)?]));
        }
        // Trino finds the branch of a union of several types by its position in the file, so none may move.
        let kinds = |it: Use<'a>| -> Vec<_> {
            it.schema.branches(&it.id).iter().map(|&branch| it.schema.kind(branch).type_name()).collect()
        };
        let needs_null = is_missing || typed.len() < uses.len();
        if typed.iter().any(|&it| kinds(it) != kinds(first)) || (needs_null && kinds(first)[0] != "null") {
            return Err(format!("`{path}` is a union of several types that is not the same in all files"));
        }
        let branch =
            |index: usize| -> Vec<_> { typed.iter().map(|it| it.with(it.schema.branches(&it.id)[index])).collect() };
        (0..kinds(first).len()).map(|index| self.value(&branch(index), path)).collect()
    }

    /// `uses` has at least one, and no union.
    fn value(&mut self, uses: &[Use<'a>], path: &str) -> Result<Value, String> {
        let widest = widest(uses, path)?;
        match &widest.kind {
            Kind::Array(_) => Ok(json!({"type": "array", "items": self.union(&inner(uses), false, path)?})),
            Kind::Map(_) => Ok(json!({"type": "map", "values": self.union(&inner(uses), false, path)?})),
            kind if kind.full_name().is_some() => self.named_type(uses, path),
            kind if self.writes_logical(widest) => Ok(with_logical(json!({"type": kind.type_name()}), widest)),
            kind => Ok(json!(kind.type_name())),
        }
    }

    fn writes_logical(&self, node: &Node) -> bool {
        node.logical.is_some() && (self.keeps_all || own_type(node, self.dialect).is_some())
    }

    fn named_type(&mut self, uses: &[Use<'a>], path: &str) -> Result<Value, String> {
        let (name, all_names) = self.choose_name(uses);
        if !self.defined.insert(name) {
            return Ok(json!(name));
        }
        let uses: Vec<_> = all_names.iter().flat_map(|name| &self.named[name]).copied().collect();
        let widest = widest(&uses, path)?;
        let (namespace, short_name) = name.rsplit_once('.').unwrap_or(("", name));
        let mut object = json!({"type": widest.kind.type_name(), "name": short_name, "namespace": namespace});
        if all_names.len() > 1 {
            // An alias with no dot would be looked for in this type's namespace.
            let in_full = |alias: &&str| if alias.contains('.') { (*alias).to_owned() } else { format!(".{alias}") };
            object["aliases"] = all_names.iter().filter(|&&alias| alias != name).map(in_full).collect();
        }
        match &widest.kind {
            Kind::Fixed { size, .. } => object["size"] = json!(size),
            Kind::Enum { .. } => object["symbols"] = json!(symbols(&uses)),
            _ => object["fields"] = self.fields(&uses, path)?,
        }
        Ok(if self.writes_logical(widest) { with_logical(object, widest) } else { object })
    }

    /// Gives these types one name. Returns it, and all the names that it stands for.
    fn choose_name(&mut self, uses: &[Use<'a>]) -> (&'a str, Vec<&'a str>) {
        let own_names = uses.iter().filter_map(|it| it.node().kind.full_name());
        let so_far: BTreeSet<&str> = own_names.map(|name| self.chosen_names[name]).collect();
        let name = so_far.first().copied().unwrap_or_default();
        let mut all_names = Vec::new();
        for (&own, chosen) in self.chosen_names.iter_mut().filter(|(_, chosen)| so_far.contains(**chosen)) {
            *chosen = name;
            all_names.push(own);
        }
        (name, all_names)
    }

    fn fields(&mut self, records: &[Use<'a>], path: &str) -> Result<Value, String> {
        let mut fields = Vec::new();
        for versions in fields_by_name(records) {
            let name = versions[0].0;
            if path.is_empty() && !(self.is_column)(name) {
                continue;
            }
            let path = dotted(path, name);
            if !is_avro_name(name) {
                return Err(format!("`{path}` is no valid name in Avro; rename it with `as` in the output's `select`"));
            }
            let uses: Vec<_> = versions.iter().map(|&(_, it)| it).collect();
            let mut field = json!({"name": name, "type": self.union(&uses, uses.len() < records.len(), &path)?});
            if field["type"][0] == "null" {
                field["default"] = Value::Null;
            }
            let spellings: BTreeSet<_> = versions.iter().map(|&(it, _)| it).filter(|&it| it != name).collect();
            if !spellings.is_empty() {
                field["aliases"] = json!(spellings);
            }
            fields.push(field);
        }
        if fields.is_empty() && !self.dialect.has_empty_structs() {
            fields.push(json!({"name": PLACEHOLDER, "type": ["null", "boolean"], "default": null}));
        }
        Ok(fields.into())
    }
}

/// The one that Avro resolves all the others to, with their values unchanged.
fn widest<'a>(uses: &[Use<'a>], path: &str) -> Result<&'a Node, String> {
    let mut widest = uses[0].node();
    for other in uses.iter().map(|it| it.node()) {
        if holds(other, widest) {
            widest = other;
        } else if !holds(widest, other) {
            let [one, other] = [widest, other].map(describe);
            return Err(format!("`{path}` is {one} in some files and {other} in others"));
        }
    }
    Ok(widest)
}

fn holds(wide: &Node, narrow: &Node) -> bool {
    let holds_kind = match (&wide.kind, &narrow.kind) {
        (Kind::Long, Kind::Int) | (Kind::Double, Kind::Float) => true,
        (Kind::Fixed { size, .. }, Kind::Fixed { size: other, .. }) => size == other,
        (wide, narrow) => wide.type_name() == narrow.type_name(),
    };
    let holds_logical = match (wide.logical, narrow.logical) {
        (Some(Logical::Decimal { precision, scale }), Some(Logical::Decimal { precision: digits, scale: same })) => {
            precision >= digits && scale == same
        }
        (None, Some(Logical::Uuid)) => true,
        (wide, narrow) => wide == narrow,
    };
    holds_kind && holds_logical
}

fn describe(node: &Node) -> String {
    match (node.logical, &node.kind) {
        (Some(Logical::Decimal { precision, scale }), kind) => {
            format!("decimal({precision}, {scale}) in {}", kind.type_name())
        }
        (Some(_), _) => node.attributes["logicalType"].as_str().unwrap_or_default().into(),
        (None, Kind::Fixed { size, .. }) => format!("fixed({size})"),
        (None, kind) => kind.type_name().into(),
    }
}

fn with_logical(mut object: Value, node: &Node) -> Value {
    object["logicalType"] = node.attributes["logicalType"].clone();
    if let Some(Logical::Decimal { precision, scale }) = node.logical {
        object["precision"] = json!(precision);
        object["scale"] = json!(scale);
    }
    object
}

/// The items of arrays, or the values of maps.
fn inner<'a>(uses: &[Use<'a>]) -> Vec<Use<'a>> {
    let inner = |it: &Use<'a>| match it.node().kind {
        Kind::Array(inner) | Kind::Map(inner) => Some(it.with(inner)),
        _ => None,
    };
    uses.iter().filter_map(inner).collect()
}

fn symbols<'a>(enums: &[Use<'a>]) -> BTreeSet<&'a String> {
    let own = |it: &Use<'a>| if let Kind::Enum { symbols, .. } = &it.node().kind { &symbols[..] } else { &[] };
    enums.iter().flat_map(own).collect()
}

/// For each field, in the order in which they are first met, its spelling and type in each record that has it.
fn fields_by_name<'a>(records: &[Use<'a>]) -> Vec<Vec<(&'a str, Use<'a>)>> {
    let mut found: Vec<Vec<(&str, Use)>> = Vec::new();
    let mut positions = BTreeMap::new();
    for &record in records {
        let Kind::Record { fields, .. } = &record.node().kind else { continue };
        for Field { name, node, .. } in fields {
            let position = *positions.entry(name.to_ascii_lowercase()).or_insert(found.len());
            found.resize_with(found.len().max(position + 1), Vec::new);
            found[position].push((name, record.with(*node)));
        }
    }
    found
}

/// As Java's parser judges it.
fn is_avro_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}
