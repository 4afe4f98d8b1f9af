//! Sees to it that what we acknowledge survives a crash or a failover.

use std::cell::Cell;

use pgrx::prelude::*;

use crate::{convert, spi};

thread_local! {
    static WANTED: Cell<bool> = const { Cell::new(false) };
}

/// Makes this transaction commit synchronously, whatever the caller sets before or after.
#[pg_extern(sql = false)]
fn commit_durably() {
    WANTED.set(true);
}

pub fn before_commit() {
    if WANTED.get() {
        turn_synchronous_commit_on();
    }
}

pub fn forget() {
    WANTED.set(false);
}

/// Waits until the synchronous standbys have all that is committed here.
///
/// After a restart or a cancelled wait, an event can be visible on the primary alone. Answering
/// 200 to its retry would lose it in a failover, and a duplicate may have no commit to wait in.
#[pg_extern(sql = false)]
fn await_standbys() {
    turn_synchronous_commit_on();
    // SAFETY: SyncRepWaitForLSN expects interrupts to be held, and answers a cancel by itself.
    let flushed = unsafe {
        #[cfg(feature = "pg14")]
        let flushed = pg_sys::GetFlushRecPtr();
        #[cfg(not(feature = "pg14"))]
        let flushed = pg_sys::GetFlushRecPtr(std::ptr::null_mut());
        pg_sys::InterruptHoldoffCount += 1;
        pg_sys::SyncRepWaitForLSN(flushed, false);
        pg_sys::InterruptHoldoffCount -= 1;
        flushed
    };
    // Its answer to a cancel or a statement_timeout is only a warning.
    if standbys_lack(flushed) {
        convert::raise(
            PgSqlErrorCode::ERRCODE_QUERY_CANCELED,
            "canceled while waiting for the synchronous standby to have this event".into(),
            "Answer 500, so that the provider tries again.",
        );
    }
}

fn standbys_lack(position: pg_sys::XLogRecPtr) -> bool {
    use pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_REMOTE_WRITE as REMOTE_WRITE;
    // SAFETY: the names are a C string, and WalSndCtl is in shared memory for the server's life.
    unsafe {
        let level = pg_sys::synchronous_commit;
        let (written, flushed) = (0, 1);
        let stage = if level == REMOTE_WRITE as i32 { written } else { flushed };
        level >= REMOTE_WRITE as i32
            && pg_sys::max_wal_senders > 0
            && *pg_sys::SyncRepStandbyNames != 0
            && (&raw const (*pg_sys::WalSndCtl).lsn[stage]).read_volatile() < position
    }
}

/// Only from `off`: any other level is the operator's choice, and `on` would weaken `remote_apply`.
fn turn_synchronous_commit_on() {
    // SAFETY: this only reads a global of the backend.
    let level = unsafe { pg_sys::synchronous_commit };
    if level == pg_sys::SyncCommitLevel::SYNCHRONOUS_COMMIT_OFF as i32 {
        spi::set(c"synchronous_commit", c"on", pg_sys::GucAction::GUC_ACTION_LOCAL);
    }
}
