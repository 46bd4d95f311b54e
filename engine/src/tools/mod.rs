//! What commands use. Of these a running daemon needs only `sample`, at a first start, and `status`.

mod archive;
pub mod check;
pub mod ddl;
pub mod descriptors;
pub mod iceberg;
pub mod init;
pub mod preview;
pub mod readers;
pub mod restore;
pub mod sample;
pub mod status;
pub mod verify;
