//! Iceberg tables. Lanes write each table's files and publish notes of them; one owner for each output takes the notes
//! into the tables, exactly once, and looks after those. `docs/architecture.md` has the protocol.

mod bounds;
pub mod catalog;
pub mod draft;
mod fit;
mod lake;
pub mod landing;
mod metrics;
pub mod note;
pub mod owner;
pub mod spec;
pub mod upkeep;

pub use self::catalog::Table;
pub use self::lake::Lake;
pub use self::metrics::OutputMetrics;
