//! Joins and routes a lane's batches in order, waiting for tables, schemas and room at the writer.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, WrapFuture};
use hogshead_engine::lane::join::{self, Step, Wait};
use hogshead_engine::{Result, metrics};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::schema_lists;
use super::writer::{Stage, Stop, Writer};
use crate::consumer::Delivery;
use crate::context::Pipeline;
use crate::health::State;
use crate::retry::patiently;
use crate::scope::{Finish, Guard, Outcome};

/// One hand-over is staged while the next is routed.
const HAND_OVERS: usize = 2;

/// How long the end of `--until-end` waits for the schemas that earlier runs could not save.
const SCHEMA_LISTS_PATIENCE: Duration = Duration::from_secs(10);

impl Message for Delivery {
    type Result = ();
}

pub struct Joiner {
    scope: Guard,
    pipeline: Arc<Pipeline>,
    engine: join::Joiner,
    writer: Addr<Writer>,
    queue: VecDeque<Delivery>,
    slots: Arc<Semaphore>,
    /// The place at the writer for what is routed next.
    slot: Option<OwnedSemaphorePermit>,
    is_waiting: bool,
    /// For a `raw` archive: cancelled once the lists of wanted schemas have been gone through.
    schema_lists: Option<CancellationToken>,
}

impl Joiner {
    pub fn new(scope: Guard, pipeline: Arc<Pipeline>, engine: join::Joiner, writer: Addr<Writer>) -> Self {
        let slots = Arc::new(Semaphore::new(HAND_OVERS));
        let schema_lists =
            engine.schema_saver().map(|saver| schema_lists::start(scope.clone(), pipeline.clone(), saver));
        Self {
            scope,
            pipeline,
            engine,
            writer,
            queue: VecDeque::new(),
            slots,
            slot: None,
            is_waiting: false,
            schema_lists,
        }
    }

    /// Takes one step, and arranges the next. Each goes back to the thread's other actors in between.
    fn step(&mut self, context: &mut Context<Self>) {
        let batch = match self.queue.front() {
            None => return,
            Some(Delivery::End(outcome)) => {
                let Some(passed) = self.schema_lists.take().filter(|_| matches!(outcome, Ok(Finish::Done))) else {
                    return self.finish(outcome.clone());
                };
                return self.resume_after(context, async move {
                    _ = tokio::time::timeout(SCHEMA_LISTS_PATIENCE, passed.cancelled()).await;
                    Ok(None)
                });
            }
            Some(Delivery::Batch(batch, _)) => batch,
        };
        let Some(slot) = self.slot.take().or_else(|| self.slots.clone().try_acquire_owned().ok()) else {
            let slots = self.slots.clone();
            return self.resume_after(context, async { Ok(slots.acquire_owned().await.ok()) });
        };
        let step = metrics::Stage::Join.time(&self.pipeline.plan.name, || self.engine.advance(batch));
        if let Some(routed) = self.engine.take() {
            self.writer.do_send(Stage { routed, _slot: slot });
        }
        if matches!(step, Step::Done) {
            self.queue.pop_front();
        }
        let pipeline = self.pipeline.clone();
        self.resume_after(context, async move {
            match step {
                Step::Wait(wait) => wait_out(&pipeline, wait).await?,
                Step::Full | Step::Done => tokio::task::yield_now().await,
            }
            Ok(None)
        });
    }

    fn resume_after(
        &mut self,
        context: &mut Context<Self>,
        wait: impl Future<Output = Result<Option<OwnedSemaphorePermit>>> + 'static,
    ) {
        self.is_waiting = true;
        context.spawn(wait.into_actor(self).map(|waited, joiner, context| match waited {
            Ok(slot) => {
                (joiner.slot, joiner.is_waiting) = (slot, false);
                joiner.step(context);
            }
            Err(error) => joiner.finish(Err(error)),
        }));
    }

    fn finish(&mut self, outcome: Outcome) {
        self.is_waiting = true;
        self.writer.do_send(Stop(outcome));
    }
}

async fn wait_out(Pipeline { process, plan, .. }: &Pipeline, wait: Wait) -> Result<()> {
    let waited_out = || patiently(process, "registry", || wait.over());
    match wait {
        Wait::Table { .. } => metrics::Stage::Table.wait(plan.clone(), waited_out()).await,
        Wait::Schema(..) => {
            metrics::Stage::Registry.wait(plan.clone(), waited_out()).await?;
            process.health.set("registry", State::Running);
            Ok(())
        }
        Wait::Iceberg(ref need) => {
            let part = format!("schemas {}/{}", plan.name, need.base.output);
            metrics::Stage::Store.wait(plan.clone(), patiently(process, &part, || wait.over())).await?;
            process.health.set(&part, State::Running);
            Ok(())
        }
        // As after any failure of its store, the lane is rebuilt.
        Wait::Columns(_) => metrics::Stage::Store.wait(plan.clone(), wait.over()).await,
    }
}

impl Actor for Joiner {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.scope.bind(self, context);
    }
}

impl Handler<Delivery> for Joiner {
    type Result = ();

    fn handle(&mut self, delivery: Delivery, context: &mut Context<Self>) {
        self.queue.push_back(delivery);
        if !self.is_waiting {
            self.step(context);
        }
    }
}
