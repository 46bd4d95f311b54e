//! How each engine spells names, text and types.

use hogshead_topology::plan::TimeUnit;

use super::types::Sql;
use crate::output::parquet::columns::PLACEHOLDER;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    DuckDb,
    Hive,
    Spark,
    Trino,
}

impl Dialect {
    /// Trino's connector for folders of files copies Hive's behaviour.
    pub(super) fn reads_like_hive(self) -> bool {
        matches!(self, Self::Hive | Self::Trino)
    }

    /// The others descend from HiveQL.
    fn is_standard(self) -> bool {
        matches!(self, Self::DuckDb | Self::Trino)
    }

    pub(super) fn name(self, name: &str) -> String {
        let quote = if self.is_standard() { "\"" } else { "`" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    pub(super) fn text(self, text: &str) -> String {
        if self.is_standard() {
            return format!("'{}'", text.replace('\'', "''"));
        }
        // They replace `${name}` with a variable's value before they parse a statement.
        format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace("${", "\\u0024{"))
    }

    /// Whether a column, or else a field inside one, can have this name.
    pub(super) fn can_name(self, name: &str, is_column: bool) -> bool {
        // The metastore keeps a struct's type as text, with no quotes around its names.
        let fits_type_text = |letter: char| letter.is_alphanumeric() || "_ .$".contains(letter);
        let fits_metastore =
            name.trim() == name && if is_column { !name.contains(',') } else { name.chars().all(fits_type_text) };
        let fits_engine = match self {
            Self::DuckDb => true,
            Self::Hive => fits_metastore && !name.contains(['.', ':', ';']) && !name.contains("${"),
            Self::Spark => !name.contains("${"),
            Self::Trino => fits_metastore,
        };
        fits_engine && !name.is_empty() && !name.contains(char::is_control)
    }

    pub(super) fn type_of(self, sql: &Sql) -> String {
        let either = |standard: &str, others: &str| if self.is_standard() { standard } else { others }.to_owned();
        let of = |name: &str, inner: String| either(&format!("{name}({inner})"), &format!("{name}<{inner}>"));
        match sql {
            Sql::Boolean => "BOOLEAN".into(),
            Sql::Int | Sql::Unknown => either("INTEGER", "INT"),
            Sql::BigInt => "BIGINT".into(),
            Sql::Float => either("REAL", "FLOAT"),
            Sql::Double => "DOUBLE".into(),
            Sql::Decimal(precision, scale) => format!("DECIMAL({precision}, {scale})"),
            Sql::Text | Sql::Unreadable(_) => either("VARCHAR", "STRING"),
            Sql::Binary => either("VARBINARY", "BINARY"),
            Sql::Date => "DATE".into(),
            Sql::Timestamp { is_local, unit } => self.timestamp(*is_local, *unit).into(),
            Sql::StandIn { shown, .. } => self.type_of(shown),
            Sql::Array(item) if self == Self::DuckDb => format!("{}[]", self.type_of(item)),
            Sql::Array(item) => of("ARRAY", self.type_of(item)),
            Sql::Map(value) => of("MAP", format!("{}, {}", self.type_of(&Sql::Text), self.type_of(value))),
            Sql::Struct(fields) if fields.is_empty() && !self.has_empty_structs() => {
                self.type_of(&Sql::Struct(vec![(PLACEHOLDER.into(), Sql::Boolean)]))
            }
            Sql::Struct(fields) => {
                let fields = fields.iter().map(|(name, sql)| self.name(name) + &either(" ", ": ") + &self.type_of(sql));
                of(if self == Self::Trino { "ROW" } else { "STRUCT" }, fields.collect::<Vec<_>>().join(", "))
            }
            Sql::Union(branches) => self.union_of(branches),
        }
    }

    pub(super) fn has_empty_structs(self) -> bool {
        self == Self::Spark
    }

    fn timestamp(self, is_local: bool, unit: TimeUnit) -> &'static str {
        match (self, unit) {
            (Self::DuckDb, TimeUnit::Nanos) => "TIMESTAMP_NS",
            (Self::DuckDb, _) if !is_local => "TIMESTAMPTZ",
            (Self::Spark, _) if is_local => "TIMESTAMP_NTZ",
            (Self::Trino, TimeUnit::Micros) => "TIMESTAMP(6)",
            (Self::Trino, TimeUnit::Nanos) => "TIMESTAMP(9)",
            _ => "TIMESTAMP",
        }
    }

    fn union_of(self, branches: &[Sql]) -> String {
        let named =
            |prefix| branches.iter().enumerate().map(move |(index, sql)| (format!("{prefix}{index}"), sql.clone()));
        let inner = |sql| self.type_of(sql);
        match (self, branches) {
            (Self::Spark, [Sql::Int, Sql::BigInt] | [Sql::BigInt, Sql::Int]) => inner(&Sql::BigInt),
            (Self::Spark, [Sql::Float, Sql::Double] | [Sql::Double, Sql::Float]) => inner(&Sql::Double),
            (Self::Spark | Self::DuckDb, _) => self.type_of(&Sql::Struct(named("member").collect())),
            (Self::Trino, _) => {
                self.type_of(&Sql::Struct(named("field").collect())).replacen('(', "(\"tag\" TINYINT, ", 1)
            }
            (Self::Hive, _) => format!("UNIONTYPE<{}>", branches.iter().map(inner).collect::<Vec<_>>().join(", ")),
        }
    }
}
