//! What happens as a transaction ends.

use std::collections::BTreeMap;
use std::ffi::c_void;

use pgrx::pg_sys::Oid;
use pgrx::pg_sys::SubXactEvent::{SUBXACT_EVENT_ABORT_SUB, SUBXACT_EVENT_COMMIT_SUB};
use pgrx::pg_sys::XactEvent::{
    XACT_EVENT_ABORT, XACT_EVENT_COMMIT, XACT_EVENT_PRE_COMMIT, XACT_EVENT_PRE_PREPARE,
    XACT_EVENT_PREPARE,
};
use pgrx::prelude::*;
use pgrx::spi::SpiClient;

use crate::call::Call;
use crate::pending::{self, Count, Key};
use crate::spi::Statement;
use crate::{durable, lock};

static ADD_TALLIES: Statement =
    Statement::new(c"SELECT webhook._add_tallies($1, $2, $3, $4, $5, $6, $7)");

/// PostgreSQL runs the newest callbacks first, so ours come before those of a preloaded library,
/// which may have to see what they write.
pub fn watch() {
    // SAFETY: the callbacks have the right signatures, and a library is never unloaded.
    unsafe {
        pg_sys::RegisterXactCallback(Some(transaction_ends), std::ptr::null_mut());
        pg_sys::RegisterSubXactCallback(Some(subtransaction_ends), std::ptr::null_mut());
    }
}

unsafe extern "C-unwind" fn transaction_ends(event: pg_sys::XactEvent::Type, _arg: *mut c_void) {
    // SAFETY: no value here has a destructor, so the error may jump past this frame.
    unsafe {
        if let Some(refusal) = pgrx::pgrx_extern_c_guard(|| end(event)) {
            refusal.make();
        }
    }
}

/// Gives the call that refuses this commit, if an event is unconfirmed.
fn end(event: pg_sys::XactEvent::Type) -> Option<Call> {
    match event {
        XACT_EVENT_PRE_COMMIT | XACT_EVENT_PRE_PREPARE => {
            let owed = pending::take_all().unwrap_or_default();
            if let Some(unconfirmed) = owed.unconfirmed.filter(|u| u.events > 0 && is_installed()) {
                return Some(refusal(&unconfirmed.source));
            }
            write_counts(&owed.counts, owed.owner);
            durable::before_commit();
        }
        XACT_EVENT_COMMIT | XACT_EVENT_PREPARE | XACT_EVENT_ABORT => {
            pending::take_all();
            durable::forget();
            lock::forget();
        }
        _ => {}
    }
    None
}

#[pg_guard]
unsafe extern "C-unwind" fn subtransaction_ends(
    event: pg_sys::SubXactEvent::Type,
    child: pg_sys::SubTransactionId,
    parent: pg_sys::SubTransactionId,
    _arg: *mut c_void,
) {
    match event {
        SUBXACT_EVENT_COMMIT_SUB => pending::hand_over(child, parent),
        SUBXACT_EVENT_ABORT_SUB => drop(pending::take(child)),
        _ => {}
    }
}

/// The transaction may have dropped the extension.
fn is_installed() -> bool {
    // SAFETY: the transaction is still open.
    unsafe { pg_sys::get_extension_oid(c"webhook_ledger".as_ptr(), true) != pg_sys::InvalidOid }
}

fn refusal(source: &str) -> Call {
    // SAFETY: the transaction is still open, and its abort releases the snapshot.
    unsafe { pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot()) };
    Call::of(c"_refuse_unconfirmed", &[source.into()])
}

fn write_counts(counts: &BTreeMap<Key, Count>, owner: Oid) {
    // SAFETY: the transaction is still open. If the statement fails, its abort restores the user
    // and the snapshots.
    unsafe {
        if counts.is_empty() || pg_sys::XactReadOnly || !is_installed() {
            return;
        }
        let (mut caller, mut context) = (pg_sys::InvalidOid, 0);
        pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
        let as_owner = context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32;
        pg_sys::SetUserIdAndSecContext(owner, as_owner);
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        Spi::connect(|client| add_tallies(client, counts, pg_sys::GetSystemIdentifier() as i32));
        pg_sys::PopActiveSnapshot();
        pg_sys::SetUserIdAndSecContext(caller, context);
    }
}

fn add_tallies(client: &SpiClient, counts: &BTreeMap<Key, Count>, server: i32) {
    let last_at = |count: &Count| TimestampWithTimeZone::try_from(count.last_at).ok();
    let args = [
        Vec::from_iter(counts.keys().map(|key| key.source.as_str())).into(),
        Vec::from_iter(counts.keys().map(|key| key.kind.as_str())).into(),
        Vec::from_iter(counts.keys().map(|key| key.secret_id)).into(),
        Vec::from_iter(counts.values().map(|count| count.calls)).into(),
        Vec::from_iter(counts.values().map(last_at)).into(),
        server.into(),
        backend_number().into(),
    ];
    ADD_TALLIES.run(client, &args);
}

/// Unique among the live backends, and less than their maximum number.
fn backend_number() -> i32 {
    // SAFETY: this only reads a global of the backend.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15", feature = "pg16"))]
        let number = pg_sys::MyBackendId - 1;
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        let number = pg_sys::MyProcNumber;
        number
    }
}
