//! A query over the whole ledger, which can take seconds. It runs in the background when a page
//! asks for it. The page waits for a quick one, and otherwise shows the last result with its age.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::PgPool;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use crate::database::rows;
use crate::terminal::explain;

const QUICK: Duration = Duration::from_millis(300);

#[derive(Serialize)]
pub struct Reading<T> {
    #[serde(skip)]
    pub rows: Vec<T>,
    /// None until the first run has ended.
    at: Option<String>,
    error: Option<String>,
    is_slow: bool,
}

pub struct Survey<T> {
    wanted: Arc<Notify>,
    latest: watch::Receiver<Arc<Reading<T>>>,
}

impl<T: DeserializeOwned + Send + Sync + 'static> Survey<T> {
    pub fn start(db: PgPool, query: &'static str) -> Self {
        let nothing = Reading { rows: Vec::new(), at: None, error: None, is_slow: false };
        let (publish, latest) = watch::channel(Arc::new(nothing));
        let wanted = Arc::new(Notify::new());
        let asked = wanted.clone();
        tokio::spawn(async move {
            loop {
                let (started, at) = (Instant::now(), Some(Timestamp::now().to_string()));
                let (rows, error) = match rows(&db, query, &[]).await {
                    Ok(rows) => (rows, None),
                    Err(error) => (Vec::new(), Some(explain(&error).0)),
                };
                let is_slow = error.is_none() && started.elapsed() > QUICK;
                publish.send_replace(Arc::new(Reading { rows, at, error, is_slow }));
                if is_slow {
                    // However often pages are loaded, it takes a fifth of one core.
                    sleep(4 * started.elapsed()).await;
                }
                asked.notified().await;
            }
        });
        Self { wanted, latest }
    }

    pub async fn read(&self) -> Arc<Reading<T>> {
        let mut latest = self.latest.clone();
        let is_slow = latest.borrow_and_update().is_slow;
        self.wanted.notify_one();
        if !is_slow {
            let _ = timeout(QUICK, latest.changed()).await;
        }
        latest.borrow().clone()
    }
}
