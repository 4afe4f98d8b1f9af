//! Warns, once for each connection, of an event that commits with neither work nor a job.
//!
//! PostgreSQL numbers the commands of a transaction that write. The event is alone if none came
//! before `ingest_event`, and none after.

use std::cell::{Cell, RefCell};

use pgrx::pg_sys::panic::ErrorReport;
use pgrx::pg_sys::{CommandId, SubTransactionId};
use pgrx::prelude::*;

struct Suspect {
    source: String,
    command: CommandId,
    subtransaction: SubTransactionId,
}

thread_local! {
    static WARNED: Cell<bool> = const { Cell::new(false) };
    static SUSPECT: RefCell<Option<Suspect>> = const { RefCell::new(None) };
}

#[pg_extern(sql = false)]
fn may_warn() -> bool {
    !WARNED.get() && next_command() == 0
}

#[pg_extern(sql = false)]
fn warn_if_alone(source: &str) {
    // SAFETY: this only reads a global of the backend.
    let subtransaction = unsafe { pg_sys::GetCurrentSubTransactionId() };
    SUSPECT.set(Some(Suspect { source: source.into(), command: next_command(), subtransaction }));
}

pub fn before_commit() {
    let Some(suspect) = SUSPECT.take().filter(|suspect| suspect.command == next_command()) else {
        return;
    };
    WARNED.set(true);
    let message =
        format!("an event of source {:?} commits with no work and no job", suspect.source);
    ErrorReport::new(PgSqlErrorCode::ERRCODE_WARNING, message, "webhook_ledger")
        .set_detail("If work follows in another transaction and fails, the retry is a duplicate.")
        .set_hint(
            "Do the work in this transaction, and set source option confirm to true to enforce \
             that. If there is no work, set it to false.",
        )
        .report(PgLogLevel::WARNING);
}

/// Subtransactions are numbered in order, so this covers those that ended inside this one.
pub fn undo(subtransaction: SubTransactionId) {
    SUSPECT.with_borrow_mut(|suspect| suspect.take_if(|s| s.subtransaction >= subtransaction));
}

pub fn forget() {
    SUSPECT.set(None);
}

fn next_command() -> CommandId {
    // SAFETY: a transaction is open. The counter moves only if the current command has written.
    unsafe {
        pg_sys::CommandCounterIncrement();
        pg_sys::GetCurrentCommandId(false)
    }
}
