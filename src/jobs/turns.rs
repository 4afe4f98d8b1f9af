//! The simplest case of `sql/jobs/turns.sql`: all other jobs of the object are parked behind this one.

use std::ffi::CStr;
use std::panic::AssertUnwindSafe;

use pgrx::prelude::*;

use crate::convert;
use crate::table::Key::Is;
use crate::table::{Key, Row, Table};

const INDEX: &CStr = c"_jobs_unfinished";

/// Its source, consumer and object.
type Object = [String; 3];
/// Its `event_at`, `created_at` and `event_id`.
type Place = (i64, i64, String);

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

    /// As far as committed jobs go.
    pub fn has_come(&self) -> Option<()> {
        let is_alone = !self.jobs.scan(INDEX, &self.keys(true))?.any(|job| self.is_another(&job));
        let first_parked = self.jobs.scan(INDEX, &self.keys(false))?.next();
        let is_first = first_parked.is_none_or(|job| place(&job).is_some_and(|it| self.place < it));
        (is_alone && is_first).then_some(())
    }

    /// For a job that is locked. Of two who each think that they are first, at least one sees the
    /// other. The other's job may be uncommitted, and `_jobs_one_per_object` would make us wait for it.
    pub fn is_certain(&self) -> Option<()> {
        self.has_come()?;
        (!self.jobs.may_have(INDEX, &self.keys(true), |job| self.is_another(job))).then_some(())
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

    fn keys(&self, is_unparked: bool) -> [Key<'_>; 4] {
        let [source, consumer, object] = self.object.each_ref().map(|it| Is(it.as_str().into()));
        [source, consumer, object, Is(is_unparked.into())]
    }

    fn is_another(&self, job: &Row) -> bool {
        job.get::<String>(c"event_id").as_ref() != Some(&self.place.2)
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

fn object(job: &Row) -> Option<Object> {
    Some([job.get(c"source")?, job.get(c"consumer")?, job.get(c"object_id")?])
}

fn place(job: &Row) -> Option<Place> {
    let time = |column| job.get::<TimestampWithTimeZone>(column).map(i64::from);
    Some((time(c"event_at")?, time(c"created_at")?, job.get(c"event_id")?))
}
