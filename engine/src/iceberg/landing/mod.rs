//! What a lane needs to write a table's files: the table's name, its field ids, and each record's partition.

mod binding;
mod foresee;
mod guard;
pub mod name;
mod new_table;
mod partitioner;
mod tables;

pub use self::binding::{Binding, Landing};
pub use self::foresee::foresee;
pub use self::partitioner::Scratch;
pub use self::tables::{Need, Tables};
