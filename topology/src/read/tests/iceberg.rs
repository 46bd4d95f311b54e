//! The keys of Iceberg outputs and of their catalog.

use super::*;

const CATALOG: &str = "[catalog]\nurl = 'http://localhost:8181'\n";

fn output(lines: &str) -> String {
    with(OUTPUT, &format!("{lines}\nformat = 'iceberg'"))
}

#[track_caller]
fn refused(text: &str, expected: &str) {
    let faults = read(text).expect_err(text);
    assert!(matches!(&faults.list[..], [fault] if fault.message.contains(expected)), "{text}\n{faults}");
}

#[test]
fn a_partition_is_written_as_in_spark_or_in_trino() {
    let shown = |field: &str| {
        let plan = read(&output(&format!("partition = ['{field}']"))).unwrap();
        plan.pipelines[0].outputs[0].iceberg.as_ref().unwrap().partition.as_ref().unwrap()[0].to_string()
    };
    for (plain, other) in [
        ("bucket(16, id)", "bucket(id, 16)"),
        ("bucket(16, id)", "BUCKET( 16 , id )"),
        ("truncate(4, kind)", "truncate(kind,4)"),
        ("day(ts)", "days(ts)"),
    ] {
        assert_eq!(shown(other), plain);
    }
}

#[test]
fn mistakes_in_an_output_are_named() {
    for (lines, expected) in [
        ("partition = ['week(ts)']", "is no partition field"),
        ("partition = ['bucket(0, id)']", "is no partition field"),
        ("partition = ['day(ts)', 'hour(ts)']", "keep the finer one"),
        ("partition = ['day(tz)']", "`tz`"),
        ("format_version = 1", "2"),
        ("path = 'a'", "use `partition`"),
        ("table = 'a/b'", "expected names of letters"),
        ("table = 'a.{ts:%Y}'", "holds no time"),
    ] {
        refused(&output(lines), expected);
    }
    refused(&with(OUTPUT, "partition = ['kind']"), "needs `format = \"iceberg\"`");
}

#[test]
fn a_table_in_a_catalog_needs_its_whole_name() {
    refused(&(output("") + CATALOG), "`table` is missing");
    refused(&(output("table = 'payments'") + CATALOG), "as in `lake.payments`");
    read(&(output("table = 'lake.{kind}'") + CATALOG)).unwrap();
}

#[test]
fn a_catalogs_address_may_end_in_the_version() {
    for url in ["http://localhost:8181/api", "http://localhost:8181/api/v1", "http://localhost:8181/api/v1/"] {
        let catalog = plan("catalog", &format!("url = '{url}'")).catalog.unwrap();
        assert_eq!(catalog.url.as_str(), "http://localhost:8181/api/");
    }
}
