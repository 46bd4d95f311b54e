//! `hogshead offsets accept`

use std::path::PathBuf;

use hogshead_engine::commit::Checkpoints;
use hogshead_engine::tools::iceberg::{self, Connected};

use crate::exit::{Exit, Failure};
use crate::terminal::{counted, say};
use crate::topology::find_pipeline;

#[derive(clap::Args)]
pub struct Arguments {
    /// The topology, a TOML file
    file: PathBuf,
    #[arg(long, value_name = "NAME")]
    pipeline: String,
    #[arg(long, value_name = "NAME")]
    output: String,
    /// As the message of the stop names it
    #[arg(long, value_name = "NAME")]
    table: String,
    /// Make the change
    #[arg(long)]
    apply: bool,
}

pub async fn accept(Arguments { file, pipeline, output, table, apply }: Arguments) -> Result<Exit, Failure> {
    let plan = crate::topology::load(&file)?;
    let pipeline = find_pipeline(&plan, &pipeline)?;
    let failed = |error| Failure::repeatable(format!("cannot accept the table `{table}`"), error);
    let Connected { stores, lakes } = Connected::to(&plan, pipeline).await.map_err(failed)?;
    let Some(lake) = lakes.iter().find(|lake| lake.output().name == output) else {
        return Err(Failure::bad_usage(format!("the pipeline has no Iceberg output `{output}`")));
    };
    let checkpoints = Checkpoints::require(&stores, pipeline).await.map_err(failed)?;
    if !iceberg::accept::known_tables(lake, &checkpoints).await.map_err(failed)?.contains(&table) {
        return Err(Failure::bad_usage(format!(
            "output `{output}` has no table `{table}`; `hogshead status` lists them"
        )));
    }
    if !apply {
        say(&format!(
            "This takes `{table}` as it now is. Batches that it has lost are not landed again. Waiting files that are gone, \
             or that were written for a dropped table of its name, are given up and listed.\n\
             Nothing was changed. Add --apply to do this."
        ));
        return Ok(Exit::Done);
    }
    let mut records = 0;
    let accepted = iceberg::accept::accept(lake, checkpoints, &table, |given_up| {
        records += given_up.file.records as u64;
        say(&format!("given up: {}, with {}", given_up.file.path, counted(given_up.file.records as u64, "record")));
    });
    accepted.await.map_err(failed)?;
    say(&format!(
        "`{table}` is accepted; {} given up. A running process goes on by itself.",
        counted(records, "record")
    ));
    Ok(Exit::Done)
}
