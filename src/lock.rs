//! Locks that let a change of settings wait for the transactions that used the old ones.
//!
//! They are object locks, not advisory locks, which any role could take to stall ingest. Backends
//! of two releases run side by side during an update, so every key here is frozen.

use std::cell::RefCell;
use std::ffi::CStr;

use pgrx::pg_sys::{Oid, RowExclusiveLock as USE, ShareLock as HOLD};
use pgrx::prelude::*;

/// A transaction that touches more sources than this takes one wider lock, so that a load over
/// many of them cannot fill PostgreSQL's lock table.
const MAX_SOURCE_LOCKS: usize = 64;
/// These two are on our schema.
const GUARD_LOCK: u16 = 257;
const MANY_SOURCES_LOCK: u16 = 258;

thread_local! {
    static TOUCHED: RefCell<Vec<(Oid, u16)>> = const { RefCell::new(Vec::new()) };
}

/// The lock on the table is the one that a change to every source waits for.
pub fn use_source(source: &str) {
    lock_sources_table(pg_sys::RowShareLock);
    take(own_lock(source).unwrap_or_else(|| (schema(), MANY_SOURCES_LOCK)), USE);
}

#[pg_extern(sql = false)]
fn wait_for_ingest(source: &str) {
    let Some(lock) = own_lock(source) else { return lock_sources_table(pg_sys::ExclusiveLock) };
    take(lock, HOLD);
    take((schema(), MANY_SOURCES_LOCK), HOLD);
}

fn lock_sources_table(mode: u32) {
    // SAFETY: a transaction is open.
    unsafe { pg_sys::LockRelationOid(relation(c"_sources"), mode as i32) };
}

pub fn use_guards() {
    take((schema(), GUARD_LOCK), USE);
}

#[pg_extern(sql = false)]
fn wait_for_repeats() {
    take((schema(), GUARD_LOCK), HOLD);
}

pub fn forget() {
    TOUCHED.with_borrow_mut(Vec::clear);
}

pub fn relation(name: &CStr) -> Oid {
    // SAFETY: a transaction is open, and the name is a C string.
    unsafe { pg_sys::get_relname_relid(name.as_ptr(), schema()) }
}

fn schema() -> Oid {
    // SAFETY: a transaction is open, and the name is a C string.
    unsafe { pg_sys::get_namespace_oid(c"webhook".as_ptr(), false) }
}

/// `None` once the transaction has as many as it may.
fn own_lock(source: &str) -> Option<(Oid, u16)> {
    let [a, b, c, d, e, f, ..] = webhook_ledger_core::stable_hash(source);
    // Above the numbers that stand for a schema itself and for our other locks.
    let lock = (u32::from_be_bytes([a, b, c, d]).into(), u16::from_be_bytes([e, f]) | 0x8000);
    TOUCHED.with_borrow_mut(|touched| {
        if !touched.contains(&lock) && touched.len() < MAX_SOURCE_LOCKS {
            touched.push(lock);
        }
        touched.contains(&lock).then_some(lock)
    })
}

/// Holds the lock until the transaction ends. Neither of our two modes conflicts with itself.
fn take((object, part): (Oid, u16), mode: u32) {
    // SAFETY: a transaction is open in every SQL function.
    unsafe { pg_sys::LockDatabaseObject(pg_sys::NamespaceRelationId, object, part, mode as i32) };
}
