//! Starts due jobs, until it comes to one that needs a rule of `sql/jobs/claim.sql`.

use pgrx::pg_sys::LockTupleMode::{LockTupleExclusive, LockTupleNoKeyExclusive};
use pgrx::prelude::*;
use webhook_ledger_core::Receipt;

use super::payload::payload;
use super::subscriptions::Subscriptions;
use super::turns::Turn;
use crate::call::Call;
use crate::result_set::ResultSet;
use crate::table::Key::{AtMost, Is};
use crate::table::{Missed, Row, Table};
use crate::{citus, convert};

const MAX_JOBS: i32 = 1000;
const MAX_WEIGHT: i64 = 500_000;
const MAX_LEASE_MICROS: i128 = 30 * 86_400 * 1_000_000;

/// Gives the call that claims the rest, unless there is none.
pub fn claim(
    jobs: ResultSet,
    consumer: Option<&str>,
    max_jobs: Option<i32>,
    lease: Option<Interval>,
) -> Option<Call> {
    let mut batch = Batch { jobs, clock: convert::now(), count: 0, weight: 0 };
    fill(&mut batch, consumer, max_jobs, lease).is_none().then(|| {
        let Batch { clock, count, weight, .. } = batch;
        let args = [
            consumer.into(),
            max_jobs.into(),
            lease.into(),
            clock.into(),
            count.into(),
            weight.into(),
        ];
        Call::of(c"_claim_jobs", &args)
    })
}

struct Batch {
    jobs: ResultSet,
    clock: TimestampWithTimeZone,
    count: i32,
    weight: i64,
}

struct Claim<'a> {
    consumer: &'a str,
    lease_end: TimestampWithTimeZone,
    subscriptions: Subscriptions,
    events: Table,
    jobs: Table,
}

fn fill(
    batch: &mut Batch,
    consumer: Option<&str>,
    max_jobs: Option<i32>,
    lease: Option<Interval>,
) -> Option<()> {
    let max_jobs = max_jobs.filter(|most| (1..=MAX_JOBS).contains(most))?;
    let claim = Claim::begin(consumer?, batch.clock, lease?)?;
    let mut missed_nothing = true;
    let due = [Is(claim.consumer.into()), AtMost(batch.clock.into())];
    for job in claim.jobs.scan(c"_jobs_ready", &due)? {
        match in_scratch_memory(|| claim.start(&job, batch))? {
            Ok(()) if batch.count == max_jobs || batch.weight >= MAX_WEIGHT => return Some(()),
            Ok(()) | Err(Missed::Held) => {}
            Err(Missed::Changed) => missed_nothing = false,
        }
    }
    if batch.count == 0 {
        // A consumer without any subscription gets a notice.
        claim.subscriptions.any_of(claim.consumer)?;
    }
    missed_nothing.then_some(())
}

impl<'a> Claim<'a> {
    fn begin(consumer: &'a str, clock: TimestampWithTimeZone, lease: Interval) -> Option<Self> {
        // SAFETY: this only reads a global of the backend.
        let sees_commits = unsafe { pg_sys::XactIsoLevel } <= pg_sys::XACT_READ_COMMITTED as i32;
        if !sees_commits
            || citus::is_loaded()
            || !(1..=MAX_LEASE_MICROS).contains(&lease.as_micros())
        {
            return None;
        }
        // In the order in which an update locks them.
        Some(Self {
            consumer,
            lease_end: clock + lease,
            subscriptions: Subscriptions::open()?,
            events: Table::to_read(c"events")?,
            jobs: Table::to_update(c"_jobs")?,
        })
    }

    /// It looks before it locks, so as to leave no lock on a job that is not its to start.
    fn start(&self, job: &Row, batch: &mut Batch) -> Option<Result<(), Missed>> {
        let (source, event_id): (String, String) = (job.get(c"source")?, job.get(c"event_id")?);
        let subscription = self.subscriptions.governing(&source, self.consumer)?;
        if job.get::<String>(c"state")? != "pending" || subscription.get(c"paused")? {
            return None;
        }
        let is_ordered: bool = subscription.get(c"ordered")?;
        let turn = is_ordered.then(|| Turn::of(&self.jobs, job)).flatten();
        turn.as_ref().map_or(Some(()), Turn::has_come)?;
        let mode = if turn.is_some() { LockTupleExclusive } else { LockTupleNoKeyExclusive };
        let locked = match job.lock(mode) {
            Ok(locked) => locked,
            Err(missed) => return Some(Err(missed)),
        };
        turn.as_ref().map_or(Some(()), Turn::is_free)?;

        let ordering = turn.as_ref().map_or(Some("current"), Turn::ordering)?;
        let named = [Is(source.as_str().into()), Is(event_id.as_str().into())];
        let event = self.events.scan(c"events_pkey", &named)?.next()?;
        let attempts = job.get::<i32>(c"attempts")?.checked_add(1)?;
        let token = uuid::Uuid::new_v4().into_bytes();
        let receipt = Receipt { source, consumer: self.consumer.to_owned(), event_id, token };
        let changes = [
            (c"state", "running".into()),
            (c"attempts", attempts.into()),
            (c"next_attempt_at", self.lease_end.into()),
            (c"token_sha256", receipt.digest().into()),
            (c"holds_object", turn.is_some().into()),
        ];
        Turn::take(|| locked.update(&changes));
        batch.push(&receipt, &event, attempts, is_ordered.then_some(ordering));
        Some(Ok(()))
    }
}

impl Batch {
    fn push(&mut self, receipt: &Receipt, event: &Row, attempts: i32, ordering: Option<&str>) {
        let raw: Option<Vec<u8>> = event.get(c"raw");
        let (payload, weight) = payload(raw.as_deref());
        self.jobs.push(&[
            receipt.text().into(),
            receipt.source.as_str().into(),
            receipt.event_id.as_str().into(),
            event.get::<String>(c"event_type").into(),
            event.get::<String>(c"object_id").into(),
            event.get::<TimestampWithTimeZone>(c"occurred_at").into(),
            raw.as_deref().into(),
            payload,
            attempts.into(),
            pgrx::Uuid::from_bytes(receipt.idempotency_key()).into(),
            ordering.into(),
        ]);
        self.count += 1;
        self.weight += weight;
    }
}

/// Frees what PostgreSQL allocates meanwhile, so that a batch needs no more memory than one job.
fn in_scratch_memory<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: only plain values come out of `work`. After an error the parent frees the memory.
    unsafe {
        let scratch = pg_sys::AllocSetContextCreateExtended(
            pg_sys::CurrentMemoryContext,
            c"webhook job".as_ptr(),
            pg_sys::ALLOCSET_DEFAULT_MINSIZE as usize,
            pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
            pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
        );
        let outer = pg_sys::MemoryContextSwitchTo(scratch);
        let result = work();
        pg_sys::MemoryContextSwitchTo(outer);
        pg_sys::MemoryContextDelete(scratch);
        result
    }
}
