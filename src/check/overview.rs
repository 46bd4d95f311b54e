//! A plan in words, with its defaults filled in.

use std::time::Duration;

use bytesize::ByteSize;
use hogshead_topology::Plan;
use hogshead_topology::plan::{FieldPath, Input, Join, OnMiss, Output, PathPart, Pipeline, Start, Table, Topics};
use jiff::SignedDuration;

use crate::terminal::{columns, counted};

pub fn overview(plan: &Plan, floor: &str) -> String {
    let mut process = vec![row("kafka", &plan.kafka.brokers)];
    process.extend(plan.registry.iter().map(|registry| row("registry", &registry.url)));
    process
        .push(row("memory", format!("{}; the floor is {floor}, plus the tables", ByteSize(plan.runtime.memory_bytes))));
    process.push(row("listen", plan.runtime.listen));
    let mut blocks = vec![format!("process\n{}", columns(&process))];
    blocks.extend(plan.tables.iter().map(|it| format!("table {}\n{}", it.name, columns(&table(it)))));
    blocks.extend(plan.pipelines.iter().map(|it| format!("pipeline {}\n{}", it.name, columns(&pipeline(it)))));
    blocks.join("\n\n")
}

fn row(label: impl ToString, text: impl ToString) -> (String, String) {
    (label.to_string(), text.to_string())
}

fn input(input: &Input) -> String {
    let mut settings = input.wrappings();
    settings.extend(input.is_learnt().then(|| "learnt columns".into()));
    if settings.is_empty() { input.name() } else { format!("{} with {}", input.name(), settings.join(" and ")) }
}

fn table(table: &Table) -> Vec<(String, String)> {
    let key =
        if table.key.is_empty() { format!("the Kafka key, as {}", table.key_input.name()) } else { list(&table.key) };
    let mut rows = vec![row("reads", format!("{}, as {}", table.topic, input(&table.input))), row("key", key)];
    rows.extend(table.history.map(|history| row("history", duration(history))));
    rows.extend(table.ttl.map(|ttl| row("ttl", duration(ttl))));
    rows.extend(table.valid_from.as_ref().map(|field| row("valid from", field.to_string())));
    rows
}

fn pipeline(pipeline: &Pipeline) -> Vec<(String, String)> {
    let topics = match &pipeline.topics {
        Topics::Named(names) => list(names),
        Topics::Pattern(pattern) => format!("topics that match {pattern}"),
    };
    let start = match pipeline.start {
        Start::Earliest => "the earliest record".into(),
        Start::Latest => "the end of each partition".into(),
        Start::At(time) => time.to_string(),
    };
    let event_time = pipeline.event_time.as_ref().map_or("the Kafka timestamp".into(), FieldPath::to_string);
    let zone = jiff::Timestamp::now().to_zoned_datetime(pipeline.time_zone.clone()).strftime("%:Q").to_string();
    let offsets = pipeline.offset_store.as_ref().map(|it| format!("HBase table {} at {}", it.table, it.gateway));
    let (interval, size) = (duration(pipeline.commit_interval), ByteSize(pipeline.file_size_bytes));
    let mut rows = vec![
        row("reads", format!("{topics}, as {}, in {}", input(&pipeline.input), counted(pipeline.lanes.into(), "lane"))),
        row("first start", start),
        row("event time", format!("{event_time}, in {zone}")),
        row("destination", &pipeline.destination),
        row("offsets", offsets.unwrap_or("beside the data".into())),
        row("commits", format!("every {interval}, or when a file reaches {size}")),
    ];
    rows.extend(pipeline.joins.iter().map(|it| row(format!("join {}", it.name), join(it))));
    rows.extend(pipeline.outputs.iter().map(|it| row(format!("output {}", it.name), output(it))));
    rows
}

fn join(join: &Join) -> String {
    let miss = match join.on_miss {
        OnMiss::Keep => "is kept",
        OnMiss::Drop => "is dropped",
        OnMiss::DeadLetter => "is a dead letter",
    };
    let wait = if join.wait.is_zero() { String::new() } else { format!(" after {}", duration(join.wait)) };
    let as_of = join.as_of.as_ref().map(|it| it.field().map_or("event_time".into(), ToString::to_string));
    let as_of = as_of.map(|time| format!(" as of {time}")).unwrap_or_default();
    format!("{} on {}{as_of}; a record with no row{wait} {miss}", join.table.name, list(&join.on))
}

fn output(output: &Output) -> String {
    let path = output.path.iter().map(|part| match part {
        PathPart::Text(text) => text.clone(),
        PathPart::Value(field) => format!("{{{field}}}"),
        PathPart::Time { field: Some(field), format } => format!("{{{field}:{format}}}"),
        PathPart::Time { field: None, format } => format!("{{event_time:{format}}}"),
    });
    let encoding = format!("{:?}, compression {:?}", output.format, output.compression).to_lowercase();
    let path: String = path.collect();
    let mut text = match &output.iceberg {
        None => format!("{}/{path}, as {encoding}", output.name),
        Some(iceberg) => {
            let by = iceberg.partition.as_ref().map_or("the event time's day".into(), |fields| list(fields));
            let partitions = if by.is_empty() { by } else { format!(" by {by}") };
            format!(
                "the Iceberg table {}{partitions}, as {encoding}",
                if path.is_empty() { &output.name } else { &path }
            )
        }
    };
    if let Some(array) = &output.unnest {
        text += &format!(", a row for each of {array}");
    }
    if let Some(filter) = &output.filter {
        text += &format!(", where {filter}");
    }
    if !output.exclude.is_empty() {
        text += &format!(", without {}", list(&output.exclude));
    }
    text
}

fn list(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn duration(duration: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
}
