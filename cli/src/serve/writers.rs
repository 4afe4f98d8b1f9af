//! The database connections, which take deliveries from a queue and commit them.
//!
//! Under load, deliveries share a transaction, which spares the server a flush and most of
//! PL/pgSQL's set-up for each. If that transaction fails or meets a lock, each is tried again
//! alone, so that none is harmed by its neighbours. A repeat is at worst a duplicate.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{iter, sync::Arc, time::Duration};

use anyhow::{Error, Result, anyhow};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;

use super::answer::Answer;
use super::body::Held;
use crate::address::Address;
use crate::database::connect;

const RECEIVE: &str = "SELECT * FROM webhook.receive($1, $2, $3)";
const RECEIVE_EACH: &str = "
    SELECT r.* FROM unnest($1::text[], $2::bytea[], $3::text[]) WITH ORDINALITY d (source, raw, sig, place),
                    webhook.receive(d.source, d.raw, d.sig) r ORDER BY d.place";
const MOST_TOGETHER: usize = 16;
/// While so many transactions are open, the next waits up to `LINGER` for one to end, and fills up.
const EAGER: usize = 2;
const LINGER: Duration = Duration::from_millis(25);
/// Far below `deadlock_timeout`, so that in a deadlock it is a shared transaction that gives way.
const SHARED_LOCK_WAIT: &str = "SET LOCAL lock_timeout = 20";

pub struct Delivery {
    pub source: String,
    pub headers: String,
    pub body: Held,
}

struct Task {
    /// Without one, it asks only whether the database answers.
    delivery: Option<Arc<Delivery>>,
    /// It is dropped unanswered if a shared transaction fails.
    reply: oneshot::Sender<Answer>,
}

pub struct Writers {
    alone: mpsc::Sender<Task>,
    together: mpsc::Sender<Task>,
    patience: Duration,
}

impl Writers {
    pub fn start(address: &Address, count: u32, max_waiting: u32, patience: Duration) -> Self {
        let [alone, together] = [max_waiting as usize; 2].map(mpsc::channel);
        let eager = Arc::new(Semaphore::new(EAGER));
        let queues = Queues { alone: alone.1, together: together.1, eager };
        let (idle, has_trouble) = Default::default();
        let pool = Pool { address: address.clone(), patience, idle, has_trouble };
        tokio::spawn(dispatch(queues, Arc::new(pool), count));
        Self { alone: alone.0, together: together.0, patience }
    }

    pub async fn ask(&self, delivery: Option<Delivery>) -> Answer {
        let delivery = delivery.map(Arc::new);
        let through = async |queue: &mpsc::Sender<Task>| {
            let (reply, answer) = oneshot::channel();
            queue.send(Task { delivery: delivery.clone(), reply }).await.ok()?;
            answer.await.ok()
        };
        let asked = async {
            if delivery.as_ref().is_some_and(|delivery| delivery.body.is_ordinary())
                && let Some(answer) = through(&self.together).await
            {
                return Some(answer);
            }
            through(&self.alone).await
        };
        let answer = timeout(self.patience, asked).await.ok().flatten();
        answer.unwrap_or_else(|| Answer::of_error(&late()))
    }
}

fn late() -> Error {
    anyhow!("The database did not answer within --timeout.")
}

struct Queues {
    alone: mpsc::Receiver<Task>,
    together: mpsc::Receiver<Task>,
    eager: Arc<Semaphore>,
}

impl Queues {
    /// The tasks for one transaction, and a permit to hold while it is open. Gives `None` once the
    /// receiver has stopped.
    async fn take(&mut self, most: usize) -> Option<(Vec<Task>, Option<OwnedSemaphorePermit>)> {
        let (mut tasks, mut permit) = (vec![], None);
        while tasks.is_empty() {
            tokio::select! {
                task = self.alone.recv() => tasks.push(task?),
                _ = self.together.recv_many(&mut tasks, most) => {
                    permit = self.eager.clone().try_acquire_owned().ok();
                    if permit.is_none() && tasks.len() < most {
                        let freed = timeout(LINGER, self.eager.clone().acquire_owned()).await;
                        permit = freed.ok().and_then(Result::ok);
                    }
                    let room = most - tasks.len();
                    tasks.extend(iter::from_fn(|| self.together.try_recv().ok()).take(room));
                }
            }
            tasks.retain(|task| !task.reply.is_closed());
        }
        Some((tasks, permit))
    }
}

async fn dispatch(mut queues: Queues, pool: Arc<Pool>, connections: u32) -> Option<()> {
    let places = Arc::new(Semaphore::new(connections as usize));
    loop {
        let place = places.clone().acquire_owned().await.ok()?;
        let most = if pool.has_trouble.load(Relaxed) { 1 } else { MOST_TOGETHER };
        let (tasks, turn) = queues.take(most).await?;
        let pool = pool.clone();
        tokio::spawn(async move {
            pool.answer(tasks).await;
            drop((place, turn));
        });
    }
}

struct Pool {
    address: Address,
    patience: Duration,
    /// The one that was used last is used next, since its backend is still in the processor's cache.
    /// A connection in use is not here, so that a timeout closes it.
    idle: Mutex<Vec<PgConnection>>,
    /// Whether the last transaction failed or rejected something. Deliveries then go one by one:
    /// trouble tends to last, and transactions do not see each other's kept rejections, so a flood
    /// that came in large ones would overrun its source's cap.
    has_trouble: AtomicBool,
}

impl Pool {
    async fn answer(&self, tasks: Vec<Task>) {
        let written = timeout(self.patience, self.write(&tasks)).await;
        let answers = match written.unwrap_or_else(|_| Err(late())) {
            Ok(answers) => answers,
            Err(error) if tasks.len() == 1 => vec![Answer::of_error(&error)],
            Err(_) => vec![],
        };
        let recorded = answers.iter().filter(|answer| answer.is_recorded()).count();
        self.has_trouble.store(recorded < tasks.len(), Relaxed);
        for (task, answer) in tasks.into_iter().zip(answers) {
            let _ = task.reply.send(answer);
        }
    }

    async fn write(&self, tasks: &[Task]) -> Result<Vec<Answer>> {
        let mut db = self.transaction(tasks.len() > 1).await?;
        let deliveries: Vec<_> = tasks.iter().filter_map(|task| task.delivery.as_deref()).collect();
        let answers = receive(&mut db, &deliveries).await;
        let end = if answers.is_ok() { "COMMIT" } else { "ROLLBACK" };
        let ended = sqlx::raw_sql(end).execute(&mut db).await;
        if ended.is_ok() {
            db.shrink_buffers();
            self.idle.lock().await.push(db);
        }
        let answers = answers?;
        ended?;
        Ok(answers)
    }

    /// A connection that broke while it was idle costs no delivery.
    async fn transaction(&self, is_shared: bool) -> Result<PgConnection> {
        // The server stops waiting for a lock when we do, or its connections would pile up.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {}; {}",
            self.patience.as_millis().min(i32::MAX as u128),
            if is_shared { SHARED_LOCK_WAIT } else { "" }
        );
        let begin = || sqlx::raw_sql(AssertSqlSafe(begin.as_str()));
        let last_used = self.idle.lock().await.pop();
        if let Some(mut db) = last_used
            && begin().execute(&mut db).await.is_ok()
        {
            return Ok(db);
        }
        let mut db = connect(&self.address).await?;
        begin().execute(&mut db).await?;
        Ok(db)
    }
}

async fn receive(db: &mut PgConnection, deliveries: &[&Delivery]) -> Result<Vec<Answer>> {
    let call = match deliveries {
        [] => return Ok(vec![Answer::default()]),
        [one] => sqlx::query(RECEIVE).bind(&one.source).bind(&one.body.bytes).bind(&one.headers),
        all => sqlx::query(RECEIVE_EACH)
            .bind(Vec::from_iter(all.iter().map(|one| one.source.as_str())))
            .bind(Vec::from_iter(all.iter().map(|one| one.body.bytes.as_slice())))
            .bind(Vec::from_iter(all.iter().map(|one| one.headers.as_str()))),
    };
    call.fetch_all(db).await?.iter().map(Answer::of_row).collect()
}
