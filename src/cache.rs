//! Each backend's cache of sources.
//!
//! It works as PostgreSQL's own caches do: a change sends an invalidation before its COMMIT returns
//! and before its locks are released. Such a message can name only a relation. So each source has
//! a made-up oid, from a hash of its name, and changing one source leaves the others cached. If a
//! real relation has that oid too, each is merely read again when the other changes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

use crate::lock;
use crate::source::Source;

const MAX_SOURCES: usize = 30_000;

thread_local! {
    /// `None` while a source is being read.
    static SOURCES: RefCell<HashMap<Oid, Option<Rc<Source>>>> = RefCell::default();
    /// Table `_sources`, whose own invalidation stands for every source.
    static TABLE: Cell<Option<Oid>> = const { Cell::new(None) };
}

pub fn get(name: &str, read: impl FnOnce() -> Option<Source>) -> Option<Rc<Source>> {
    // SAFETY: a transaction is open.
    unsafe { pg_sys::AcceptInvalidationMessages() };
    let oid = made_up_oid(name);
    let cached = SOURCES.with_borrow(|sources| sources.get(&oid).cloned().flatten());
    if let Some(source) = cached.filter(|source| source.name == name) {
        return Some(source);
    }

    if TABLE.replace(Some(lock::relation(c"_sources"))).is_none() {
        // SAFETY: the callback has the right signature, and a library is never unloaded.
        unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(invalidated), pg_sys::Datum::null()) };
    }
    SOURCES.with_borrow_mut(|sources| {
        if sources.len() >= MAX_SOURCES {
            sources.clear();
        }
        sources.insert(oid, None);
    });
    let source = read().map(Rc::new);
    SOURCES.with_borrow_mut(|sources| {
        // An invalidation that came during the read has removed the entry, and the read may be stale.
        if sources.remove(&oid).is_some() && source.is_some() {
            sources.insert(oid, source.clone());
        }
    });
    source
}

/// Tells every backend, as this transaction commits, to read a source again, or all of them.
#[pg_extern(sql = false)]
fn announce_settings(source: Option<&str>) {
    let table = lock::relation(c"_sources");
    // SAFETY: a transaction is open, and the row is a copy of which only the oid is changed and read.
    unsafe {
        let relations = pg_sys::SysCacheIdentifier::RELOID as i32;
        let none = pg_sys::Datum::null();
        let row = pg_sys::SearchSysCacheCopy(relations, table.into(), none, none, none);
        assert!(!row.is_null());
        (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_class>(row)).oid =
            source.map_or(table, made_up_oid);
        pg_sys::CacheInvalidateRelcacheByTuple(row);
    }
}

/// Far above the oids of the system's own relations.
fn made_up_oid(source: &str) -> Oid {
    let [a, b, c, d, ..] = webhook_ledger_core::stable_hash(source);
    u32::from_be_bytes([a | 0x80, b, c, d]).into()
}

/// An invalid oid stands for every relation.
#[pg_guard]
unsafe extern "C-unwind" fn invalidated(_arg: pg_sys::Datum, oid: Oid) {
    SOURCES.with_borrow_mut(|sources| {
        if oid == pg_sys::InvalidOid || Some(oid) == TABLE.get() {
            sources.clear();
        } else {
            sources.remove(&oid);
        }
    });
}
