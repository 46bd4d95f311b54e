//! What a topology says of an output's Iceberg tables.

use std::fmt;
use std::str::FromStr;

use crate::expression::FieldPath;

/// The column that holds the event time where no timestamp column does.
pub const EVENT_TIME: &str = "_event_time";

/// All but `upkeep` apply only to a table that Hogshead creates.
#[derive(Debug, Clone)]
pub struct Iceberg {
    /// `None` for the event time's day.
    pub partition: Option<Vec<Partitioning>>,
    pub format_version: u8,
    pub upkeep: bool,
}

/// `day(ts)`
#[derive(Debug, Clone)]
pub struct Partitioning {
    /// A column of the output.
    pub column: FieldPath,
    pub transform: Transform,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    /// Always null.
    Void,
}

/// As a table's metadata spells it.
impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(count) => write!(f, "bucket[{count}]"),
            Self::Truncate(width) => write!(f, "truncate[{width}]"),
            plain => f.write_str(&format!("{plain:?}").to_lowercase()),
        }
    }
}

impl FromStr for Transform {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let number = |text: &str| text.trim().parse::<i32>().ok().filter(|&it| it > 0).map(|it| it as u32).ok_or(());
        let text = text.to_ascii_lowercase();
        Ok(match text.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some(("bucket", count)) => Self::Bucket(number(count)?),
            Some(("truncate", width)) => Self::Truncate(number(width)?),
            Some(_) => return Err(()),
            // Spark's statements have the plurals.
            None => match text.as_str() {
                "identity" => Self::Identity,
                "year" | "years" => Self::Year,
                "month" | "months" => Self::Month,
                "day" | "days" => Self::Day,
                "hour" | "hours" => Self::Hour,
                "void" => Self::Void,
                _ => return Err(()),
            },
        })
    }
}

/// As a topology spells it.
impl fmt::Display for Partitioning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match self.transform {
            Transform::Identity => write!(f, "{column}"),
            Transform::Bucket(count) => write!(f, "bucket({count}, {column})"),
            Transform::Truncate(width) => write!(f, "truncate({width}, {column})"),
            plain => write!(f, "{plain}({column})"),
        }
    }
}
