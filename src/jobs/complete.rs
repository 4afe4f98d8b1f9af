//! Finishes a job whose receipt is good, and whose row nobody else holds.

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::LockTupleMode::LockTupleNoKeyExclusive;
use pgrx::prelude::*;
use webhook_ledger_core::Receipt;

use super::turns;
use crate::call::Call;
use crate::table::Key::Is;
use crate::table::Table;
use crate::{citus, convert, once};

/// Gives the call that is still to be made, if one is.
pub fn complete(receipt: Option<&str>) -> Option<Call> {
    let finished = receipt.and_then(Receipt::read).and_then(finish);
    finished.unwrap_or_else(|| Some(Call::of(c"_complete_job", &[receipt.into()])))
}

fn finish(receipt: Receipt) -> Option<Option<Call>> {
    if citus::is_loaded() {
        return None;
    }
    let [source, event_id, consumer] = [&*receipt.source, &receipt.event_id, &receipt.consumer];
    let jobs = Table::to_update(c"_jobs")?;
    let named = [source, event_id, consumer].map(|name| Is(name.into()));
    let job = jobs.scan(c"_jobs_pkey", &named)?.next()?;
    if job.get::<Vec<u8>>(c"token_sha256")? != receipt.digest() {
        return None;
    }
    job.lock(LockTupleNoKeyExclusive).ok()?.update(&[
        (c"state", "done".into()),
        (c"next_attempt_at", DatumWithOid::null::<TimestampWithTimeZone>()),
        (c"finished_at", convert::now().into()),
        (c"token_sha256", DatumWithOid::null::<Vec<u8>>()),
        (c"holds_object", DatumWithOid::null::<bool>()),
    ]);
    once::note_event(source, event_id);
    let owes_turn = job.get(c"followed") == Some(true) && turns::pass(&jobs, &job).is_none();
    Some(owes_turn.then(|| {
        let object_id: Option<String> = job.get(c"object_id");
        Call::of(c"_pass_turn", &[source.into(), consumer.into(), object_id.into()])
    }))
}
