//! Gives work that may block a thread of its own, within the caller's span.

use anyhow::Result;
use tracing::{Instrument, Span};

pub async fn on_own_thread<T: Send + 'static, F: Future<Output = Result<T>>>(
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<T> {
    let span = Span::current();
    belay_pipeline::on_own_thread(move || Box::pin(work()).instrument(span)).await
}
