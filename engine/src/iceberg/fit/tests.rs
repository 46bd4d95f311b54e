use serde_json::{Value as Json, json};

use super::*;
use crate::output::parquet::columns::of_schema;

/// A table's history, as lanes and other engines make it.
#[derive(Default)]
struct History(Option<Metadata>);

impl History {
    fn try_land(&mut self, fields: Json) -> Result<Fitted, String> {
        let avro = Schema::parse(&json!({"type": "record", "name": "R", "fields": fields}).to_string()).unwrap();
        let fitted = fit(&avro, of_schema(&avro).0, self.0.as_ref())?;
        self.0.get_or_insert_default().last_column_id = fitted.last_column_id;
        self.push(fitted.schema.clone());
        let again = fit(&avro, of_schema(&avro).0, self.0.as_ref())?;
        assert_eq!(&again.schema, self.0.as_ref().unwrap().schema(), "a second fit changes nothing");
        Ok(fitted)
    }

    /// Each column that is written, as `name#id`.
    fn land(&mut self, fields: Json) -> Vec<String> {
        let columns = self.try_land(fields).unwrap().columns;
        columns.iter().filter_map(|column| Some(format!("{}#{}", column.name, column.field_id?))).collect()
    }

    fn push(&mut self, schema: TableSchema) {
        let table = self.0.as_mut().unwrap();
        table.current_schema_id = table.schemas.len() as i32;
        table.schemas.push(TableSchema { schema_id: table.current_schema_id, ..schema });
    }

    fn alter(&mut self, change: impl FnOnce(&mut Vec<Field>)) {
        let mut schema = self.0.as_ref().unwrap().schema().clone();
        change(&mut schema.fields);
        self.push(schema);
    }

    fn types(&self) -> Vec<String> {
        let fields = self.0.as_ref().unwrap().schema().all_fields();
        fields.iter().map(|nested| format!("{} {}", nested.path, nested.field.of)).collect()
    }
}

fn field(name: &str, of: impl Into<Json>) -> Json {
    json!({"name": name, "type": of.into()})
}

fn decimal(precision: u32, scale: u32) -> Json {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
}

#[test]
fn columns_widen_as_iceberg_allows_and_never_narrow() {
    let mut table = History::default();
    let narrow = json!([field("a", "int"), field("b", "float"), field("c", decimal(9, 2))]);
    table.land(narrow.clone());
    assert_eq!(
        table.land(json!([field("c", decimal(20, 2)), field("a", "long"), field("b", "double")])),
        ["c#3", "a#1", "b#2"]
    );
    assert_eq!(table.land(narrow), ["a#1", "b#2", "c#3"]);
    assert_eq!(table.types(), ["a long", "b double", "c decimal(20, 2)"]);
}

#[test]
fn any_other_change_of_type_goes_to_a_sibling() {
    let mut table = History::default();
    let list = |of: &str| json!({"type": "array", "items": of});
    table.land(json!([field("a", "long"), field("b", decimal(9, 2)), field("c", list("int"))]));
    let changed = json!([field("a", "double"), field("b", decimal(9, 3)), field("c", list("string"))]);
    assert_eq!(table.try_land(changed).unwrap().siblings, ["a__double", "b__decimal_3", "c__list_string"]);
    assert_eq!(table.land(json!([field("a", json!(["long", "string"]))])), ["a__struct#9"]);
    assert_eq!(table.land(json!([field("A", "long")])), ["a#1"]);
}

#[test]
fn renames_aliases_and_drops_are_followed() {
    let mut table = History::default();
    let fields = json!([field("a", "long"), field("b", "long"), field("c", "long")]);
    table.land(fields.clone());
    table.alter(|fields| {
        fields[0].name = "first".into();
        fields.remove(1);
    });
    assert_eq!(table.try_land(fields.clone()).unwrap().dropped, ["b"]);
    assert_eq!(table.land(fields), ["first#1", "c#3"]);
    assert_eq!(table.land(json!([{"name": "d", "type": "long", "aliases": ["c"]}])), ["c#3"]);
    // A field's own name wins over another's former one.
    assert_eq!(table.land(json!([field("a", "long"), field("first", "long")])), ["a#4", "first#1"]);
}

#[test]
fn nanoseconds_are_kept_beside_the_microseconds() {
    let mut table = History::default();
    let nanos = json!({"type": "long", "logicalType": "timestamp-nanos"});
    table.land(json!([field("at", nanos.clone()), field("all", json!({"type": "array", "items": nanos}))]));
    assert_eq!(
        table.types(),
        ["at timestamptz", "at__nanos int", "all list<struct>", "all.time timestamptz", "all.time__nanos int"]
    );
}

#[test]
fn what_cannot_fit_is_named() {
    let mut table = History::default();
    assert!(table.try_land(json!([field("id", "long"), field("ID", "long")])).err().unwrap().contains("letter case"));
    table.land(json!([field("id", "long")]));
    table.alter(|fields| fields[0].required = true);
    for fields in [json!([field("other", "long")]), json!([field("id", "string")])] {
        assert!(table.try_land(fields).err().unwrap().contains("requires `id`"));
    }
}

#[test]
fn random_schemas_fit_one_table_with_no_id_used_twice() {
    let mut fitted = 0;
    for seed in 0..200 {
        let (mut rng, mut table) = (fastrand::Rng::with_seed(seed), History::default());
        for _ in 0..4 {
            let Ok(Fitted { schema, columns, .. }) =
                table.try_land(json!([field("value", crate::avro::random::schema(&mut rng))]))
            else {
                continue;
            };
            fitted += 1;
            let (root, _) = crate::output::parquet::mapping::map(&columns).unwrap();
            let leaves = parquet::schema::types::SchemaDescriptor::new(root);
            let ids: HashSet<i32> = leaves.columns().iter().map(|leaf| leaf.get_basic_info().id()).collect();
            assert_eq!(ids.len(), leaves.num_columns(), "seed {seed}");
            let ids: HashSet<i32> = schema.all_fields().iter().map(|nested| nested.field.id).collect();
            assert_eq!(ids.len(), schema.all_fields().len(), "seed {seed}");
        }
    }
    assert!(fitted > 700, "{fitted}");
}
