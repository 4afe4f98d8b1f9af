//! Reads and updates single rows without a plan, as logical replication's worker does.
//!
//! Starting the executor costs more than the row that it is started for. Constraints, indexes, WAL
//! and predicate locks are as for a statement. Only a unique index can make it wait for a row. `None`
//! means that a statement must do the work, be it for a lock or for a table that is not as we made it.

mod row;
mod scan;
mod updater;

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::prelude::*;

pub use row::{Missed, Row};
pub use scan::{Key, Scan};

/// A table or an index of ours. It stays locked until the transaction ends.
struct Relation(pg_sys::Relation);

impl Relation {
    fn open(name: &CStr, lock: u32, kind: u8) -> Option<Self> {
        use pg_sys::RVROption::{RVR_MISSING_OK, RVR_SKIP_LOCKED};
        // SAFETY: a transaction is open, the names are only read, and what is opened is locked.
        unsafe {
            let name = pg_sys::makeRangeVar(c"webhook".as_ptr() as _, name.as_ptr() as _, -1);
            let flags = RVR_MISSING_OK | RVR_SKIP_LOCKED;
            let oid = pg_sys::RangeVarGetRelidExtended(name, lock as _, flags, None, null_mut());
            (oid != pg_sys::InvalidOid)
                .then(|| Self(pg_sys::relation_open(oid, pg_sys::NoLock as _)))
                .filter(|opened| (*(*opened.0).rd_rel).relkind as u8 == kind)
        }
    }
}

// After an error it is the abort that releases things, here and in `Scan`.
impl Drop for Relation {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we opened it.
            unsafe { pg_sys::relation_close(self.0, pg_sys::NoLock as _) };
        }
    }
}

pub struct Table(Relation);

impl Table {
    pub fn to_read(name: &CStr) -> Option<Self> {
        Self::open(name, pg_sys::AccessShareLock)
    }

    pub fn to_update(name: &CStr) -> Option<Self> {
        let table = Self::open(name, pg_sys::RowExclusiveLock)?;
        // SAFETY: the table is open.
        let needs_statement = unsafe {
            let relation = &*table.0.0;
            pg_sys::XactReadOnly
                || relation.trigdesc.as_ref().is_some_and(|has| {
                    has.trig_update_before_row
                        || has.trig_update_after_row
                        || has.trig_update_before_statement
                        || has.trig_update_after_statement
                })
                || (*relation.rd_att).constr.as_ref().is_some_and(|it| it.has_generated_stored)
        };
        (!needs_statement).then_some(table)
    }

    fn open(name: &CStr, lock: u32) -> Option<Self> {
        let relation = Relation::open(name, lock, pg_sys::RELKIND_RELATION)?;
        // SAFETY: the table is open.
        let it = unsafe { &*(*relation.0).rd_rel };
        (!(it.relhasrules || it.relhassubclass || it.relrowsecurity)).then_some(Self(relation))
    }

    fn columns(&self) -> pg_sys::TupleDesc {
        // SAFETY: the table is open.
        unsafe { (*self.0.0).rd_att }
    }

    /// From 1. The column must be there, with this type.
    fn column(&self, name: &CStr, type_oid: pg_sys::Oid) -> i32 {
        // SAFETY: the table is open.
        unsafe {
            let number = pg_sys::SPI_fnumber(self.columns(), name.as_ptr());
            assert!(number > 0 && pg_sys::SPI_gettypeid(self.columns(), number) == type_oid);
            number
        }
    }
}
