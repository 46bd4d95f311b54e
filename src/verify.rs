//! `hogshead verify`

use std::path::PathBuf;

use hogshead_engine::tools::iceberg::Connected;
use hogshead_engine::tools::verify::{self, Finding, Options};
use jiff::civil::Date;

use crate::exit::{Exit, Failure};
use crate::terminal::{counted, say};
use crate::topology::find_pipeline;

#[derive(clap::Args)]
pub struct Arguments {
    /// The topology, a TOML file
    file: PathBuf,
    /// Only this pipeline
    #[arg(long, value_name = "NAME")]
    pipeline: Option<String>,
    /// Also decode every file, and count its records
    #[arg(long)]
    deep: bool,
    /// Pass over the files of all days before this one, which were removed on purpose
    #[arg(long, value_name = "YYYY-MM-DD")]
    removed_before: Option<Date>,
    /// Pass over the files of this day; may be repeated
    #[arg(long, value_name = "YYYY-MM-DD", value_delimiter = ',')]
    removed_day: Vec<Date>,
}

pub async fn verify(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments { file, pipeline, deep, removed_before, removed_day } = arguments;
    let (plan, options) = (crate::topology::load(&file)?, Options { deep, removed_before, removed_days: removed_day });
    let pipelines = match &pipeline {
        Some(name) => std::slice::from_ref(find_pipeline(&plan, name)?),
        None => &plan.pipelines[..],
    };
    let mut faults = 0;
    for pipeline in pipelines {
        let name = &pipeline.name;
        let mut report = |finding| match finding {
            Finding::Note(text) => say(&format!("note: {name}: {text}")),
            Finding::Fault(text) => {
                faults += 1;
                say(&format!("FAULT: {name}: {text}"));
            }
        };
        let audit =
            async { verify::verify(&Connected::to(&plan, pipeline).await?, pipeline, &options, &mut report).await };
        match audit.await {
            Ok(totals) => {
                let (files, records) = (counted(totals.files, "file"), counted(totals.records, "record"));
                let passed =
                    (totals.files_passed_over > 0).then(|| format!("; passed over {}", totals.files_passed_over));
                let manifests = counted(totals.manifests, "manifest");
                say(&format!(
                    "{name}: looked at {manifests} and {files}, with {records}{}",
                    passed.unwrap_or_default()
                ));
            }
            Err(error) => report(Finding::Fault(format!("cannot be verified: {error}"))),
        }
    }
    if faults > 0 {
        return Err(Failure::new(file.display(), counted(faults, "fault")));
    }
    say("No faults.");
    Ok(Exit::Done)
}
