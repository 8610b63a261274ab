//! Holding work at an exact point.

use tokio::sync::watch;

/// Holds whatever reaches it until the test opens it. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<GateState>);

#[derive(Debug, Default)]
struct GateState {
    open: bool,
    arrivals: usize,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets through all that wait, and all that come later.
    pub fn open(&self) {
        self.0.send_modify(|state| state.open = true);
    }

    /// Waits until the gate has been reached this many times.
    pub async fn reached(&self, times: usize) {
        self.until(|state| state.arrivals >= times).await;
    }

    /// Reaches the gate, and waits until it is open.
    pub async fn pass(&self) {
        self.0.send_modify(|state| state.arrivals += 1);
        self.opened().await;
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.borrow().open
    }

    pub(super) async fn opened(&self) {
        self.until(|state| state.open).await;
    }

    async fn until(&self, condition: impl FnMut(&GateState) -> bool) {
        // This fails only once every sender is gone, and `self` is one.
        let _ = self.0.subscribe().wait_for(condition).await;
    }
}
