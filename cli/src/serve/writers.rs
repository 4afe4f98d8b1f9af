//! The database connections. Each takes deliveries from one queue, and commits them one by one.
//!
//! This is no general pool, since that would spend two more round trips on each delivery: one to
//! check the connection, and one for a BEGIN that can travel with the last COMMIT.

use std::{sync::Arc, time::Duration};

use anyhow::{Error, Result, anyhow};
use axum::http::StatusCode;
use sqlx::{AssertSqlSafe, PgConnection, Row};
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::timeout;

use super::body::Held;
use crate::address::Address;
use crate::database::connect;
use crate::terminal::explain;

const RECEIVE: &str = "SELECT http_status, content_type, body, outcome, reason, hint
                       FROM webhook.receive($1, $2, $3)";
/// A pooler can lend the server's connection to others only between such runs.
const MAX_IN_A_ROW: u32 = 32;

pub struct Delivery {
    pub source: String,
    pub headers: String,
    pub body: Held,
}

#[derive(Default)]
pub struct Answer {
    pub status: StatusCode,
    pub content_type: String,
    pub body: String,
    pub outcome: String,
    pub reason: Option<String>,
    pub hint: Option<String>,
}

impl Answer {
    pub fn failure(status: StatusCode, reason: &str, hint: &str) -> Self {
        let (reason, hint) = (Some(reason.into()), Some(hint.into()));
        let (content_type, outcome) = ("text/plain".into(), "failed".into());
        Self { status, content_type, body: String::new(), outcome, reason, hint }
    }

    fn of_error(error: &Error) -> Self {
        let (problem, hint) = explain(error);
        match sqlstate(error).as_deref() {
            Some("WH500") => Self::failure(
                StatusCode::INTERNAL_SERVER_ERROR,
                "WH500",
                "Nothing would act on this event, so it was not recorded. The source needs a \
                 subscription (webhook-ledger add-source NAME --consumer C), and no confirm: true.",
            ),
            Some(code) => {
                let text = format!("{problem}. {}", hint.unwrap_or_default());
                Self::failure(StatusCode::INTERNAL_SERVER_ERROR, code, text.trim_end())
            }
            None => Self::failure(StatusCode::SERVICE_UNAVAILABLE, "database_away", &problem),
        }
    }
}

fn sqlstate(error: &Error) -> Option<String> {
    Some(error.downcast_ref::<sqlx::Error>()?.as_database_error()?.code()?.into())
}

/// Without a delivery, it asks only whether the database answers.
type Task = (Option<Delivery>, oneshot::Sender<Answer>);

pub struct Writers {
    queue: mpsc::Sender<Task>,
    patience: Duration,
}

impl Writers {
    pub fn start(address: &Address, count: u32, max_waiting: u32, patience: Duration) -> Self {
        let (queue, tasks) = mpsc::channel(max_waiting as usize);
        let tasks = Arc::new(Mutex::new(tasks));
        // The server stops waiting for a lock when we do, or its connections would pile up.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {}",
            patience.as_millis().min(i32::MAX as u128)
        );
        for _ in 0..count {
            let writer = Writer {
                address: address.clone(),
                tasks: tasks.clone(),
                commit_and_begin: format!("COMMIT; {begin}").into(),
                begin: begin.as_str().into(),
                db: None,
                next: None,
                in_a_row: 0,
            };
            tokio::spawn(writer.work(patience));
        }
        Self { queue, patience }
    }

    pub async fn ask(&self, delivery: Option<Delivery>) -> Answer {
        let (reply, answer) = oneshot::channel();
        let asked = async {
            self.queue.send((delivery, reply)).await.ok()?;
            answer.await.ok()
        };
        timeout(self.patience, asked)
            .await
            .ok()
            .flatten()
            .unwrap_or_else(|| Answer::of_error(&late()))
    }
}

fn late() -> Error {
    anyhow!("The database did not answer within --timeout.")
}

struct Writer {
    address: Address,
    tasks: Arc<Mutex<mpsc::Receiver<Task>>>,
    begin: Arc<str>,
    commit_and_begin: Arc<str>,
    /// It is taken out while in use, so that a failure or a timeout closes it.
    db: Option<PgConnection>,
    /// While there is a connection too, the transaction for this task has begun.
    next: Option<Task>,
    in_a_row: u32,
}

impl Writer {
    async fn work(mut self, patience: Duration) -> Option<()> {
        loop {
            let has_begun = self.next.is_some();
            let (delivery, reply) = match self.next.take() {
                Some(task) => task,
                None => self.tasks.lock().await.recv().await?,
            };
            if reply.is_closed() && !has_begun {
                continue;
            }
            self.in_a_row = if has_begun { self.in_a_row + 1 } else { 0 };
            let written = timeout(patience, self.write(delivery, has_begun)).await;
            let written = written.unwrap_or_else(|_| Err(late()));
            let _ = reply.send(written.unwrap_or_else(|error| Answer::of_error(&error)));
        }
    }

    async fn write(&mut self, delivery: Option<Delivery>, has_begun: bool) -> Result<Answer> {
        let mut db = self.transaction(has_begun).await?;
        let mut answer = Answer::default();
        if let Some(Delivery { source, headers, body }) = &delivery {
            let call = sqlx::query(RECEIVE).bind(source).bind(&body.bytes).bind(headers);
            let row = call.fetch_one(&mut db).await?;
            answer = Answer {
                status: StatusCode::from_u16(row.try_get::<i32, _>(0)?.try_into()?)?,
                content_type: row.try_get(1)?,
                body: row.try_get(2)?,
                outcome: row.try_get(3)?,
                reason: row.try_get(4)?,
                hint: row.try_get(5)?,
            };
        }
        // An idle writer holds the lock, so this takes only what would have had to wait.
        if self.in_a_row < MAX_IN_A_ROW {
            self.next = self.tasks.try_lock().ok().and_then(|mut tasks| tasks.try_recv().ok());
        }
        match self.next {
            Some(_) => sqlx::raw_sql(AssertSqlSafe(self.commit_and_begin.clone())),
            None => sqlx::raw_sql("COMMIT"),
        }
        .execute(&mut db)
        .await?;
        sqlx::Connection::shrink_buffers(&mut db);
        self.db = Some(db);
        Ok(answer)
    }

    /// A connection that broke while it was idle costs no delivery.
    async fn transaction(&mut self, has_begun: bool) -> Result<PgConnection> {
        let begin = || sqlx::raw_sql(AssertSqlSafe(self.begin.clone()));
        if let Some(mut db) = self.db.take()
            && (has_begun || begin().execute(&mut db).await.is_ok())
        {
            return Ok(db);
        }
        let mut db = connect(&self.address).await?;
        begin().execute(&mut db).await?;
        Ok(db)
    }
}
