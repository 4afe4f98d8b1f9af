//! Reading, locking and changing a row that a scan has found.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::{LockTupleMode, TM_Result};
use pgrx::prelude::*;

use super::{Table, updater};
use crate::convert;

/// A copy of one version of a row. The calling statement's snapshot keeps its place from being reused.
pub struct Row<'t> {
    pub(super) table: &'t Table,
    pub(super) tuple: pg_sys::HeapTuple,
}

/// Why a row was not locked.
pub enum Missed {
    /// Another transaction holds it, and SKIP LOCKED would pass over it.
    Held,
    /// It has a newer version.
    Changed,
}

impl<'t> Row<'t> {
    pub fn get<T: FromDatum + IntoDatum + 'static>(&self, column: &CStr) -> Option<T> {
        let (number, mut is_null) = (self.table.column(column, T::type_oid()), false);
        // SAFETY: the tuple is of this table, and the column's type is checked.
        unsafe {
            let datum =
                pg_sys::heap_getattr(self.tuple, number, self.table.columns(), &mut is_null);
            T::from_datum(datum, is_null)
        }
    }

    pub fn lock(&self, mode: LockTupleMode::Type) -> Result<Locked<'_, 't>, Missed> {
        let (table, mut failure) = (self.table.0.0, pg_sys::TM_FailureData::default());
        // SAFETY: the table is open, and the tuple came from it during this statement.
        let result = unsafe {
            let slot = pg_sys::table_slot_create(table, null_mut());
            let result = pg_sys::table_tuple_lock(
                table,
                &mut (*self.tuple).t_self,
                pg_sys::GetActiveSnapshot(),
                slot,
                pg_sys::GetCurrentCommandId(true),
                mode,
                pg_sys::LockWaitPolicy::LockWaitSkip,
                0,
                &mut failure,
            );
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            result
        };
        match result {
            TM_Result::TM_Ok => Ok(Locked(self)),
            TM_Result::TM_WouldBlock => Err(Missed::Held),
            _ => Err(Missed::Changed),
        }
    }
}

/// A row that is still the newest version, and will be until this transaction changes it.
pub struct Locked<'r, 't>(&'r Row<'t>);

impl Locked<'_, '_> {
    /// The table must have been opened to update.
    pub fn update(self, changes: &[(&CStr, DatumWithOid)]) {
        let Row { table, tuple } = *self.0;
        let numbers = changes.iter().map(|(name, value)| table.column(name, value.oid()));
        let mut numbers: Vec<_> = numbers.collect();
        let (mut values, mut nulls) = convert::datums(changes.iter().map(|(_, value)| value));
        // SAFETY: the types are checked, the row is locked, and `to_update` has seen to the rest.
        unsafe {
            let changed = pg_sys::heap_modify_tuple_by_cols(
                tuple,
                table.columns(),
                numbers.len() as i32,
                numbers.as_mut_ptr(),
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            updater::update(table.0.0, tuple, changed);
            pg_sys::CommandCounterIncrement();
        }
    }
}
