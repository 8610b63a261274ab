//! The way in for this project's own simulator. No part of the API: any release may change it.

use std::sync::{Arc, Mutex, PoisonError};

use log::simulation::Simulated;
use projections::{IssuedCommand, Timestamp};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use wire::Transport;

use crate::{api::Builder, runtime::World};

/// Breaks the engine by changing each command before the rules see it, to show that a checker can fail.
pub type Flaw = fn(&mut IssuedCommand);

/// Puts a ledger on this storage, network and clock. It then starts no thread, and has no randomness but `seed`.
pub fn simulate(
    mut builder: Builder,
    storage: Arc<dyn Simulated>,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    seed: u64,
    flaw: Option<Flaw>,
) -> Builder {
    let random = Mutex::new(ChaCha8Rng::seed_from_u64(!seed));
    let entropy = Arc::new(move || random.lock().unwrap_or_else(PoisonError::into_inner).random());
    builder.log.simulated = Some(storage);
    builder.log.entropy = Some(seed);
    builder.log.inline = true;
    builder.world = World { clock, entropy, flaw };
    builder.transport = Some(transport);
    builder
}
