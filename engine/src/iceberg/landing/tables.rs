//! The tables that an output's lanes write in this process, and their bindings. A lane has a table created, or its
//! columns added, before it stages a file that needs them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use hogshead_topology::schema::Schema;
use parking_lot::Mutex;

use super::binding::{Binding, Missing, layout_of, misfit};
use crate::error::{BadMessage, Error, Reason, Result};
use crate::iceberg::{Lake, Table};
use crate::memory::Caches;
use crate::output::Target;

/// Of one output. A field such as an id in `table` must not fill the catalog.
const MAX_TABLES: usize = 1_000;

/// A binding outlives a shortage of memory for this long after its last use, so that its lane can get on.
const SPARED: Duration = Duration::from_secs(10);

type Bound = Result<Arc<Binding>, BadMessage>;

pub struct Tables {
    pub lake: Arc<Lake>,
    caches: Arc<Caches>,
    /// By name.
    known: Mutex<BTreeMap<String, Known>>,
    /// Lanes want the same binding at the same moment, and would only race each other at the catalog.
    binding: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    /// `None` while there is no such table.
    layout: Option<u64>,
    /// By the id of the output's target, each with the uptime at its last use.
    bindings: HashMap<Arc<str>, (Bound, Duration)>,
    siblings: BTreeSet<String>,
    is_used_since_refresh: bool,
    /// A refresh has passed it over as idle, so it is looked at before its next use.
    is_stale: bool,
}

/// A binding that a lane must wait for.
pub struct Need {
    pub tables: Arc<Tables>,
    pub table: String,
    pub base: Arc<Target>,
}

impl Tables {
    pub fn new(lake: Arc<Lake>, caches: Arc<Caches>) -> Self {
        Self { lake, caches, known: Mutex::default(), binding: tokio::sync::Mutex::default() }
    }

    /// `None` until [`Self::bind`] has been called. `base` is the output's target for the records' schema.
    pub fn find(&self, table: &str, base: &Target) -> Option<Bound> {
        let mut known = self.known.lock();
        if known.len() >= MAX_TABLES && !known.contains_key(table) {
            let detail = format!("output `{}` would have more than {MAX_TABLES} tables", base.output);
            return Some(Err(BadMessage::new(Reason::TooLarge, detail)));
        }
        let known = known.get_mut(table).filter(|known| !known.is_stale)?;
        let (bound, used) = known.bindings.get_mut(&base.id)?;
        (*used, known.is_used_since_refresh) = (self.lake.ambient.timer.uptime(), true);
        Some(bound.clone())
    }

    pub async fn bind(&self, name: &str, base: &Target) -> Result<()> {
        let _alone = self.binding.lock().await;
        self.freshen(name).await;
        if self.find(name, base).is_some() {
            return Ok(());
        }
        let schema = Schema::parse(&base.compiled.schema_json).map_err(|error| Error::Stop(error.to_string()))?;
        let (lake, mut tries) = (&self.lake, self.lake.tries());
        let (table, bound) = loop {
            let table = lake.load(name).await?;
            let answer = match (Missing::judge(lake, name, &schema, table.as_ref().map(|it| &it.metadata)), &table) {
                (Err(problem), _) => break (table, Err(misfit(name, &problem))),
                (Ok(Missing::Table(new)), _) => lake.catalog.create(name, *new).await?,
                (Ok(Missing::Columns(change)), Some(table)) => lake.catalog.commit(table, &change).await?,
                (Ok(Missing::Nothing(fitting)), Some(loaded)) => {
                    let binding = Binding::new(lake, loaded, base, *fitting, &self.caches).await?;
                    break (table, Ok(Arc::new(binding)));
                }
                (Ok(_), None) => unreachable!("with no table, the table is what is missing"),
            };
            tries.after(name, answer).await?;
        };
        self.note_layout(name, table.as_ref());
        self.remember(name, base, bound);
        Ok(())
    }

    /// If the catalog is away, the bindings of before must do.
    async fn freshen(&self, name: &str) {
        if !self.known.lock().get(name).is_some_and(|known| known.is_stale) {
            return;
        }
        if let Ok(table) = self.lake.load(name).await {
            self.note_layout(name, table.as_ref());
        }
        if let Some(known) = self.known.lock().get_mut(name) {
            (known.is_stale, known.is_used_since_refresh) = (false, true);
        }
    }

    fn remember(&self, name: &str, base: &Target, bound: Bound) {
        let (mut all, now) = (self.known.lock(), self.lake.ambient.timer.uptime());
        if self.caches.is_over_limit() {
            all.values_mut().for_each(|known| known.bindings.retain(|_, (_, used)| now - *used < SPARED));
        }
        let known = all.entry(name.to_owned()).or_default();
        for sibling in bound.iter().flat_map(|binding| &binding.siblings) {
            if known.siblings.insert(sibling.clone()) {
                tracing::warn!(
                    table = name,
                    "a field has a type that its column cannot take, so it goes to `{sibling}`"
                );
                self.lake.metrics.sibling_columns.inc();
            }
        }
        known.bindings.insert(base.id.clone(), (bound, now));
        (known.is_stale, known.is_used_since_refresh) = (false, true);
    }

    fn note_layout(&self, name: &str, table: Option<&Table>) {
        let layout = table.map(|table| layout_of(&table.metadata));
        let mut all = self.known.lock();
        let known = all.entry(name.to_owned()).or_default();
        if std::mem::replace(&mut known.layout, layout) != layout {
            known.bindings.clear();
        }
    }

    /// Has lanes follow what other engines have done to the tables. While the catalog is away, they go on as before.
    pub async fn refresh(&self) -> Result<()> {
        let used = |(name, known): (&String, &mut Known)| {
            known.is_stale = !std::mem::take(&mut known.is_used_since_refresh);
            (!known.is_stale).then(|| name.clone())
        };
        let names: Vec<String> = self.known.lock().iter_mut().filter_map(used).collect();
        for name in names {
            self.note_layout(&name, self.lake.load(&name).await?.as_ref());
        }
        Ok(())
    }
}
