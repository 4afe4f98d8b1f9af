//! What the fast paths owe to `once`.

use std::ffi::CString;

use pgrx::prelude::*;

use crate::spi;

/// As `_note_event` in `sql/ledger/once.sql`.
pub fn note_event(source: &str, event_id: &str) {
    let noted = CString::new(format!("{source}\n{event_id}")).unwrap_or_default();
    spi::set(c"webhook_ledger.event", &noted, pg_sys::GucAction::GUC_ACTION_LOCAL);
}
