//! The columns of Parquet files, from the mapping that wrote them.

use hogshead_topology::plan::TimeUnit;
use hogshead_topology::schema::Schema;
use parquet::basic::{self, ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::Type;

use super::types::Sql;
use crate::output::parquet::{columns, mapping};

pub fn columns(schema: &Schema) -> Result<Sql, String> {
    Ok(type_of(&mapping::map(&columns::of_schema(schema).0).map_err(|error| error.to_string())?.0))
}

fn type_of(column: &Type) -> Sql {
    let info = column.get_basic_info();
    let Type::PrimitiveType { physical_type, precision, scale, .. } = column else {
        let entry = |index: usize| Box::new(type_of(&column.get_fields()[0].get_fields()[index]));
        return match info.converted_type() {
            ConvertedType::LIST => Sql::Array(entry(0)),
            ConvertedType::MAP => Sql::Map(entry(1)),
            _ => Sql::Struct(column.get_fields().iter().map(|it| (it.name().into(), type_of(it))).collect()),
        };
    };
    match (info.converted_type(), physical_type) {
        (ConvertedType::DECIMAL, _) => Sql::Decimal(*precision as u32, *scale as u32),
        (ConvertedType::UTF8, _) => Sql::Text,
        (ConvertedType::DATE, _) => Sql::Date,
        (_, Physical::BOOLEAN) => Sql::Boolean,
        (_, Physical::INT32) if info.logical_type_ref().is_some() => Sql::Unknown,
        (_, Physical::INT32) => Sql::Int,
        (_, Physical::INT64) => match info.logical_type_ref() {
            Some(LogicalType::Timestamp(it)) => {
                let unit = if it.unit == basic::TimeUnit::MILLIS { TimeUnit::Millis } else { TimeUnit::Micros };
                Sql::Timestamp { is_local: !it.is_adjusted_to_u_t_c, unit }
            }
            _ => Sql::BigInt,
        },
        (_, Physical::INT96) => Sql::Timestamp { is_local: false, unit: TimeUnit::Nanos },
        (_, Physical::FLOAT) => Sql::Float,
        (_, Physical::DOUBLE) => Sql::Double,
        (_, Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY) => Sql::Binary,
    }
}
