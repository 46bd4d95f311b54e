//! `hogshead demo`: the real engine, run against the broker that librdkafka embeds.

mod folder;
mod read_back;
mod sample;
mod table;

use std::path::Path;
use std::sync::Arc;

use hogshead_actors::Options;
use hogshead_topology::Environment;

use crate::exit::{Exit, Failure};
use crate::run;
use crate::terminal::{counted, say};

const FOLDER: &str = "hogshead-demo";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub async fn demo() -> std::result::Result<Exit, Failure> {
    let folder = Path::new(FOLDER);
    let _lock = folder::prepare(folder).map_err(|error| Failure::new(format!("cannot use ./{FOLDER}"), error))?;
    let broker = sample::Broker::start().map_err(|error| Failure::new("cannot start the embedded broker", error))?;
    let sent = sample::send(&broker).map_err(|error| Failure::new("cannot send the sample data", error))?;
    let (accounts, payments) = (counted(sample::ACCOUNTS, "account"), counted(sent.payments, "payment"));
    say(&format!("Sent {accounts}, {payments} and a broken message to an embedded Kafka broker."));

    let file = folder.join(folder::TOPOLOGY);
    say(&format!("Running {} until the end of the topic.\n", file.display()));
    let variable = &|name: &str| (name == "KAFKA_BROKERS").then(|| broker.address.clone());
    let plan = Arc::new(Environment { variable, ..Environment::default() }.load(&file)?);
    let options = Options { until_end: true, shard: 0, shards: 1 };
    let exit = run::drive(plan, options, Arc::default(), run::stop_on_signal()?).await?;

    read_back::show(&folder.join(folder::LAKE), &sent)
        .map_err(|error| Failure::new("cannot read the files back", error))?;
    say(&format!("\nFor your own topics, copy ./{FOLDER}, edit {} and give it to `hogshead check`.", folder::TOPOLOGY));
    Ok(exit)
}
