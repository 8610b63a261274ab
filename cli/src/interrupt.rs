//! Ctrl-C.

use std::sync::Arc;

use crate::{context::Context, error::Error, telemetry};

/// Passes Ctrl-C to a command that waits for it, and ends any other. That is safe, since the ledger survives a crash.
pub async fn listen(cx: Arc<Context>) {
    while tokio::signal::ctrl_c().await.is_ok() {
        if !cx.interrupt() {
            let exit = cx.printer.abort(Error::interrupted());
            telemetry::finish(&cx);
            end_by_signal();
            std::process::exit(exit as i32);
        }
    }
}

/// A shell goes on with its loop or script after any exit code, and stops only if the signal ended the process.
/// This returns where there are no signals.
pub fn end_by_signal() {
    #[cfg(unix)]
    drop(signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGINT));
}
