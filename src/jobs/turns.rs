//! The simplest cases of `sql/jobs/turns.sql`: starting a job when all others of its object are parked
//! behind it, and passing its turn to one that nobody holds.

use std::panic::AssertUnwindSafe;

use pgrx::pg_sys::LockTupleMode::LockTupleNoKeyExclusive;
use pgrx::prelude::*;

use super::subscriptions::Subscriptions;
use crate::convert;
use crate::table::Key::Is;
use crate::table::{Key, Row, Scan, Table};

/// Its source, consumer and object.
type Object = [String; 3];
/// Its `event_at`, `created_at` and `event_id`.
type Place = (i64, i64, String);

/// The values of `isfinite(next_attempt_at)`.
const PARKED: bool = false;
const UNPARKED: bool = true;

/// A pending job of an ordered subscription.
pub struct Turn<'t> {
    jobs: &'t Table,
    object: Object,
    place: Place,
}

impl<'t> Turn<'t> {
    /// `None` for a job with no object, which waits for nothing.
    pub fn of(jobs: &'t Table, job: &Row) -> Option<Self> {
        Some(Self { jobs, object: object(job)?, place: place(job)? })
    }

    /// One look is enough. Whoever starts a job that has committed since must first share a lock on
    /// this one, and then we cannot lock it FOR UPDATE.
    pub fn has_come(&self) -> Option<()> {
        let is_alone = unfinished(self.jobs, &self.object, UNPARKED)?
            .all(|job| place(&job).as_ref() == Some(&self.place));
        let first_parked = unfinished(self.jobs, &self.object, PARKED)?.next();
        let is_first = first_parked.is_none_or(|job| place(&job).is_some_and(|it| self.place < it));
        (is_alone && is_first).then_some(())
    }

    /// A job that is not yet committed may hold the object, and the index would make us wait for it.
    pub fn is_free(&self) -> Option<()> {
        (!self.jobs.may_have(c"_jobs_one_per_object", &keys(&self.object))).then_some(())
    }

    /// That wait can still happen, if another transaction makes a job and starts it just now.
    pub fn take(start: impl FnOnce()) {
        PgTryBuilder::new(AssertUnwindSafe(start))
            .catch_when(PgSqlErrorCode::ERRCODE_UNIQUE_VIOLATION, |_| {
                convert::raise(
                    PgSqlErrorCode::ERRCODE_T_R_SERIALIZATION_FAILURE,
                    "could not serialize access due to a concurrent claim".into(),
                    "Claim again.",
                )
            })
            .execute()
    }

    pub fn ordering(&self) -> Option<&'static str> {
        let args = [self.object.join(":").into_datum(), 0_i64.into_datum()];
        // SAFETY: it takes any varlena and a seed. It is hashtextextended() under collation "C".
        let hash: i64 = unsafe { pgrx::direct_function_call(pg_sys::hashvarlenaextended, &args) }?;
        let mut done = self.jobs.scan(c"_jobs_done", &[Is(hash.into())])?.backwards();
        let latest = done.find(|job| object(job).as_ref() == Some(&self.object));
        Some(match latest.and_then(|job| place(&job)) {
            Some((event_at, ..)) if event_at > self.place.0 => "stale",
            Some((event_at, ..)) if event_at == self.place.0 => "tied",
            _ => "current",
        })
    }
}

/// As `_pass_turn`, for a job that has just finished. `None` leaves all of it to that.
pub fn pass(jobs: &Table, job: &Row) -> Option<()> {
    let object = object(job)?;
    let Some(next) = unfinished(jobs, &object, PARKED)?.next() else { return Some(()) };
    let [source, consumer, _] = object;
    let notifies = Subscriptions::open()?.governing(&source, &consumer)?.get(c"notify")?;
    let created_at: TimestampWithTimeZone = next.get(c"created_at")?;
    let changes = [(c"followed", true.into()), (c"next_attempt_at", created_at.into())];
    next.lock(LockTupleNoKeyExclusive).ok()?.update(&changes);
    if notifies {
        let args = ["webhook_jobs".into_datum(), consumer.into_datum()];
        // SAFETY: it takes two texts.
        unsafe { pgrx::direct_function_call_as_datum(pg_sys::pg_notify, &args) };
    }
    Some(())
}

fn unfinished<'t>(jobs: &'t Table, object: &Object, is_finite: bool) -> Option<Scan<'t>> {
    let [source, consumer, object] = keys(object);
    jobs.scan(c"_jobs_unfinished", &[source, consumer, object, Is(is_finite.into())])
}

fn keys(object: &Object) -> [Key<'_>; 3] {
    object.each_ref().map(|name| Is(name.as_str().into()))
}

fn object(job: &Row) -> Option<Object> {
    Some([job.get(c"source")?, job.get(c"consumer")?, job.get(c"object_id")?])
}

fn place(job: &Row) -> Option<Place> {
    let time = |column| job.get::<TimestampWithTimeZone>(column).map(i64::from);
    Some((time(c"event_at")?, time(c"created_at")?, job.get(c"event_id")?))
}
