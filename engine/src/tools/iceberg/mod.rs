//! What the commands know of Iceberg outputs.

pub mod accept;
pub mod check;
pub mod status;
pub mod verify;

use std::sync::Arc;

use hogshead_topology::Plan;
use hogshead_topology::plan::Pipeline;

use crate::error::Result;
use crate::iceberg::Lake;
use crate::store::Stores;

/// A pipeline's stores, and a lake for each of its Iceberg outputs.
#[derive(Clone)]
pub struct Connected {
    pub stores: Stores,
    pub lakes: Vec<Arc<Lake>>,
}

impl Connected {
    /// Writes nothing.
    pub async fn to(plan: &Plan, pipeline: &Arc<Pipeline>) -> Result<Self> {
        let (stores, warehouse) = Stores::with_warehouse(plan, pipeline).await?;
        Ok(Self { lakes: Lake::all_of(plan, pipeline, &warehouse, &stores.ambient)?, stores })
    }
}
