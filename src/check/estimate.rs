//! How many files a pipeline would make.

use hogshead_topology::plan::{Output, PathPart, Pipeline};

use crate::terminal::{columns, counted};

const DAY_SECONDS: f64 = 86_400.0;

pub fn files_a_day(pipeline: &Pipeline, lanes: u32) -> String {
    let commits = (DAY_SECONDS / pipeline.commit_interval.as_secs_f64()).ceil() as u64;
    let rows = pipeline.outputs.iter().map(|output| {
        // A commit that spans the end of a folder's time makes a file on each side of it.
        let files = u64::from(lanes) * (commits + folders_a_day(pipeline, output) - 1);
        let values = output.path.iter().filter_map(|part| match part {
            PathPart::Value(field) | PathPart::Time { field: Some(field), .. } => Some(format!("each {field}")),
            _ => None,
        });
        let values = values.collect::<Vec<_>>().join(" and ");
        let each = if values.is_empty() { values } else { format!(" for {values} in use") };
        let each = if output.iceberg.is_some() { " for each partition in use, before compaction".into() } else { each };
        (output.name.clone(), format!("about {}{each}", counted(files, "file")))
    });
    format!(
        "\nfiles a day of {}\n{}\n  This assumes {} with records in each of {} a day, one schema, and event times in order.\n  \
         Files that reach `commit.file_size` or the memory limit make more; quiet spells make fewer.",
        pipeline.name,
        columns(&rows.collect::<Vec<_>>()),
        counted(lanes.into(), "lane"),
        counted(commits, "commit"),
    )
}

/// Those that the event time alone makes, counted by the minute over one ordinary day.
fn folders_a_day(pipeline: &Pipeline, output: &Output) -> u64 {
    let folder = |minute: i64| {
        let time = (jiff::Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_mins(minute))
            .to_zoned_datetime(pipeline.time_zone.clone());
        let parts = output.path.iter().filter_map(|part| match part {
            PathPart::Time { field: None, format } => Some(time.strftime(format).to_string()),
            _ => None,
        });
        parts.collect::<String>()
    };
    (0..24 * 60).filter(|&minute| folder(minute) != folder(minute + 1)).count().max(1) as u64
}
