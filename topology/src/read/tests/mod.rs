//! Topologies as people write them, right and wrong.

mod expressions;
mod faults;
mod forms;
mod iceberg;
mod secrets;

use std::path::Path;

use super::Environment;
use crate::{Faults, Plan};

const PAYMENT: &str = r#"{"type": "record", "name": "Payment", "fields": [
    {"name": "id", "type": "long"}, {"name": "account_id", "type": "long"}, {"name": "kind", "type": "string"},
    {"name": "ok", "type": "boolean"}, {"name": "amount", "type": "double"},
    {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}"#;

const ACCOUNT: &str = r#"{"type": "record", "name": "Account", "fields": [
    {"name": "id", "type": "long"}, {"name": "name", "type": "string"}, {"name": "region", "type": "string"}]}"#;

const SECRET: &str = "hunter2";

const BASE: &str = r#"[kafka]
brokers = "localhost:9092"

[tables.account]
topic = "accounts"
format = "avro-datum"
schema = "${ACCOUNT}"

[pipelines.p]
topic = "payments"
format = "avro-datum"
schema = "${PAYMENT}"
destination = "lake"

[pipelines.p.joins.account]
on = "account_id"

[pipelines.p.outputs.all]
"#;

const KAFKA: &str = "kafka";
const TABLE: &str = "tables.account";
const PIPELINE: &str = "pipelines.p";
const JOIN: &str = "pipelines.p.joins.account";
const OUTPUT: &str = "pipelines.p.outputs.all";

/// [`BASE`] with `lines` at the top of a section, which is added if need be. They replace keys of the same names.
fn with(section: &str, lines: &str) -> String {
    let header = format!("[{section}]\n");
    let Some((before, after)) = BASE.split_once(&header) else { return format!("{BASE}{header}{lines}\n") };
    let (own, rest) = after.split_once("\n\n").unwrap_or((after, ""));
    let key = |line: &str| line.split(' ').next().map(str::to_owned);
    let kept: Vec<&str> = own.lines().filter(|old| lines.lines().all(|new| key(new) != key(old))).collect();
    format!("{before}{header}{lines}\n{}\n\n{rest}", kept.join("\n"))
}

fn variable(name: &str) -> Option<String> {
    let variables =
        [("PAYMENT", PAYMENT), ("ACCOUNT", ACCOUNT), ("SECRET", SECRET), ("TWO", "2"), ("NO", "False"), ("EMPTY", "")];
    variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
}

fn read(text: &str) -> Result<Plan, Faults> {
    Environment { variable: &variable, ..Environment::default() }.read("t.toml", text, Path::new("/etc/hogshead"))
}

fn plan(section: &str, lines: &str) -> Plan {
    read(&with(section, lines)).unwrap()
}

/// The reference is held to the keys that the code takes, which a fault lists when no key is near.
#[test]
fn the_reference_names_every_key() {
    let reference = include_str!("../../../../docs/topology.md");
    let sections = [KAFKA, TABLE, PIPELINE, JOIN, OUTPUT, "registry", "runtime", "s3", "hdfs", "hbase", "catalog"];
    for section in sections {
        let faults = read(&with(section, "zzzz = 1")).unwrap_err();
        let keys = faults.list.iter().find_map(|fault| fault.message.split_once("expected one of: ")).unwrap().1;
        for key in keys.split(", ") {
            assert!(reference.contains(&format!("`{key}`")), "docs/topology.md lacks `{key}` of [{section}]");
        }
    }
}

/// Whatever is done to a topology, the answer is a plan or faults on real lines, and never a panic.
#[test]
fn damaged_topologies_never_panic() {
    let whole =
        with(OUTPUT, "path = \"r={account.region}/{ts:%Y}\"\nwhere = { id = { gt = 1 } }\nselect = [\"id as n\"]");
    let pieces =
        ["\"", "{", "}", "[", "]", ".", "*", "$", "${", "é", "\n", "=", ":", "%", "/", "_key", "account", " as "];
    let mut accepted = 0;
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text: Vec<char> = whole.chars().collect();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(..text.len() - 3);
            text.splice(at..at + random.usize(..3), pieces[random.usize(..pieces.len())].chars());
        }
        let text: String = text.into_iter().collect();
        match read(&text) {
            Ok(_) => accepted += 1,
            Err(faults) => {
                let on_a_line = |line| line <= text.lines().count() + 1;
                assert!(
                    !faults.list.is_empty() && faults.list.iter().all(|it| it.line.is_none_or(on_a_line)),
                    "{seed}"
                );
            }
        }
    }
    assert!((1..1000).contains(&accepted), "{accepted} were accepted");
}
