//! The simplest case of `sql/jobs/turns.sql`: all other jobs of the object are parked behind this one.

use pgrx::prelude::*;

use crate::table::Key::Is;
use crate::table::{Row, Table};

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

    pub fn has_come(&self) -> Option<()> {
        let others = |is_unparked: bool| {
            let [source, consumer, object] =
                self.object.each_ref().map(|it| Is(it.as_str().into()));
            self.jobs.scan(c"_jobs_unfinished", &[source, consumer, object, Is(is_unparked.into())])
        };
        let is_alone = others(true)?.all(|job| place(&job).as_ref() == Some(&self.place));
        let first_parked = others(false)?.next().and_then(|job| place(&job));
        (is_alone && first_parked.is_none_or(|parked| self.place < parked)).then_some(())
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
