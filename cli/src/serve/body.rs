//! Reading bodies within a size, a time, and a budget of memory that all requests share.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::answer::Answer;

/// So much of each body is outside the budget, so that large ones cannot crowd out ordinary ones.
const FREE_BYTES: usize = 64 * 1024;
const LARGEST_BODIES_AT_ONCE: usize = 4;

pub struct Bodies {
    max_bytes: usize,
    patience: Duration,
    budget: Arc<Semaphore>,
}

/// Its share of the budget goes back when it is dropped.
#[derive(Default)]
pub struct Held {
    pub bytes: Vec<u8>,
    share: Option<OwnedSemaphorePermit>,
}

impl Held {
    /// Whether it is small enough to have needed none of the budget.
    pub fn is_ordinary(&self) -> bool {
        self.share.is_none()
    }
}

impl Bodies {
    pub fn new(max_bytes: usize, patience: Duration) -> Self {
        let budget = Arc::new(Semaphore::new(max_bytes * LARGEST_BODIES_AT_ONCE));
        Self { max_bytes, patience, budget }
    }

    pub async fn read(&self, body: Body) -> Result<Held, Answer> {
        timeout(self.patience, self.gather(body)).await.map_err(|_| {
            let hint = "The body did not arrive within --timeout.";
            Answer::failure(StatusCode::REQUEST_TIMEOUT, "slow_client", hint)
        })?
    }

    async fn gather(&self, mut body: Body) -> Result<Held, Answer> {
        let too_large = || {
            let hint = "It is over --max-body.";
            Answer::failure(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", hint)
        };
        if body.size_hint().lower() > self.max_bytes as u64 {
            return Err(too_large());
        }
        let mut held = Held::default();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| {
                Answer::failure(StatusCode::BAD_REQUEST, "broken_body", "The body broke off.")
            })?;
            let Some(data) = frame.data_ref() else { continue };
            let size = held.bytes.len() + data.len();
            if size > self.max_bytes {
                return Err(too_large());
            }
            if size > FREE_BYTES {
                let more = self.budget.clone().try_acquire_many_owned(data.len() as u32);
                let more = more.map_err(|_| {
                    let hint = "Too many large bodies are being read.";
                    Answer::failure(StatusCode::SERVICE_UNAVAILABLE, "busy", hint)
                })?;
                match &mut held.share {
                    Some(share) => share.merge(more),
                    none => *none = Some(more),
                }
            }
            held.bytes.extend_from_slice(data);
        }
        Ok(held)
    }
}
