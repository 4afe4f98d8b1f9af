//! Keeps bodies, headers and secrets out of the server's log.
//!
//! Some drivers put parameters into the statement's text, which PostgreSQL logs beside each error.

use std::cell::Cell;

use pgrx::prelude::*;

thread_local! {
    static EARLIER_HOOK: Cell<pg_sys::emit_log_hook_type> = const { Cell::new(None) };
    /// A statement is known by when it started.
    static HIDDEN: Cell<Option<pg_sys::TimestampTz>> = const { Cell::new(None) };
}

pub fn watch() {
    // SAFETY: the hook has the right signature, and a library is never unloaded.
    unsafe {
        EARLIER_HOOK.set(pg_sys::emit_log_hook);
        pg_sys::emit_log_hook = Some(emit);
    }
}

#[pg_extern(sql = false)]
pub fn hide_statement() {
    HIDDEN.set(Some(statement()));
}

fn statement() -> pg_sys::TimestampTz {
    // SAFETY: this only reads a global of the backend.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

/// Not guarded: it runs while an error is being reported, and cannot itself fail.
unsafe extern "C-unwind" fn emit(report: *mut pg_sys::ErrorData) {
    // SAFETY: PostgreSQL passes the report that it is about to write.
    unsafe {
        if HIDDEN.get().is_some_and(|hidden| hidden == statement()) {
            // The context quotes the statements of a DO block, and bound parameters if so configured.
            ((*report).hide_stmt, (*report).hide_ctx) = (true, true);
        }
        if let Some(earlier) = EARLIER_HOOK.get() {
            earlier(report);
        }
    }
}
