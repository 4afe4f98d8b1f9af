//! PostgreSQL's notices, which sqlx hands to the logger. They go to standard error unless taken.

use anyhow::{Result, anyhow};
use log::{LevelFilter, Log, Metadata, Record};

use crate::terminal::note;

tokio::task_local! {
    static TAKER: Box<dyn Fn(String) + Send>;
}

struct Notices;

impl Log for Notices {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "sqlx::postgres::notice"
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata())
            && TAKER.try_with(|take| take(record.args().to_string())).is_err()
        {
            note(format!("note: {}", record.args()));
        }
    }

    fn flush(&self) {}
}

pub fn listen() -> Result<()> {
    log::set_max_level(LevelFilter::Info);
    log::set_logger(&Notices).map_err(|error| anyhow!("{error}"))
}

/// Runs `work`, and gives its notices to `take`.
pub async fn taken<T>(take: impl Fn(String) + Send + 'static, work: impl Future<Output = T>) -> T {
    TAKER.scope(Box::new(take), work).await
}
