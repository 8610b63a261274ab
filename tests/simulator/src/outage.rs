//! Storage that fails and comes back while the process lives, so that the ledger has to reopen by itself.

use a2a_ledger::Ledger;

use crate::{
    Promise,
    world::{Fate, Sim, sleep},
};

/// How often the ledger is looked at, in milliseconds. No reopening is quicker.
const LOOK: u64 = 40;
/// Longer than the engine's longest pause between two tries.
const REOPENS_WITHIN: u64 = 5000;

impl Sim {
    /// Fills the disk or fails a sync, again and again until the faults stop. It returns with the ledger open.
    pub async fn disrupt_storage(&self, ledger: &Ledger) {
        while self.world().env.has_faults() {
            let lasts = {
                let env = &mut self.world().env;
                env.countdown = Some((env.dice.within(0..120), env.dice.one_of([Fate::FullDisk, Fate::FailedSync])));
                env.dice.spread(13)
            };
            while ledger.halted().is_none() && self.world().env.has_faults() {
                sleep(LOOK).await;
            }
            sleep(lasts).await;
            self.mend_storage(ledger).await;
        }
    }

    async fn mend_storage(&self, ledger: &Ledger) {
        {
            let env = &mut self.world().env;
            env.countdown = None;
            env.struck = None;
            if env.may_fail_calls {
                env.recovered_at = env.now + REOPENS_WITHIN;
            }
        }
        if ledger.halted().is_none() {
            return;
        }
        for _ in 0..REOPENS_WITHIN / LOOK {
            sleep(LOOK).await;
            if ledger.halted().is_none() {
                return self.world().env.count("log: reopened after a halt");
            }
        }
        let why = format!("the ledger did not reopen: {:?}", ledger.halted());
        self.world().breach(Promise::NothingDropped, why);
    }
}
