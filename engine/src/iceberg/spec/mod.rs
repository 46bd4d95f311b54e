//! What Iceberg's specification defines, for format versions 2 and 3. Nothing here does I/O.

mod avro;
pub mod manifest;
pub mod manifest_list;
pub mod metadata;
pub mod partition;
pub mod types;
pub mod value;
