//! The rows of a set-returning function, in a store that spills to disk.
//!
//! pgrx's own iterators do their work a row at a time, and a caller's LIMIT could stop them half way.

use std::ptr::null_mut;

use pgrx::datum::DatumWithOid;
use pgrx::prelude::*;

use crate::convert;

#[derive(Clone, Copy)]
pub struct ResultSet {
    info: *mut pg_sys::ReturnSetInfo,
    store: *mut pg_sys::Tuplestorestate,
    columns: pg_sys::TupleDesc,
}

impl ResultSet {
    /// # Safety
    ///
    /// `call` is of a function that is declared to return a set of a composite type.
    pub unsafe fn of(call: pg_sys::FunctionCallInfo) -> Self {
        use pg_sys::SetFunctionReturnMode::{SFRM_Materialize, SFRM_Materialize_Random};
        // SAFETY: the node's tag is checked, and the store is made in memory that outlives the call.
        unsafe {
            assert!(pgrx::is_a((*call).resultinfo, pg_sys::NodeTag::T_ReturnSetInfo));
            let info = &mut *(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            let allows = |mode| info.allowedModes as u32 & mode != 0;
            assert!(allows(SFRM_Materialize));
            let mut columns = null_mut();
            pg_sys::get_call_result_type(call, null_mut(), &mut columns);
            assert!(!columns.is_null());

            let outer = pg_sys::MemoryContextSwitchTo((*info.econtext).ecxt_per_query_memory);
            let rewinds = allows(SFRM_Materialize_Random);
            let store = pg_sys::tuplestore_begin_heap(rewinds, false, pg_sys::work_mem);
            pg_sys::MemoryContextSwitchTo(outer);
            (info.returnMode, info.setResult) = (SFRM_Materialize, store);
            Self { info, store, columns }
        }
    }

    pub fn push(self, row: &[DatumWithOid]) {
        let (mut values, mut nulls) = convert::datums(row);
        // SAFETY: the number and types of the values are checked, and the store copies them.
        unsafe {
            let types = (1..=(*self.columns).natts).map(|n| pg_sys::SPI_gettypeid(self.columns, n));
            assert!(types.eq(row.iter().map(DatumWithOid::oid)));
            let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
            pg_sys::tuplestore_putvalues(self.store, self.columns, values, nulls);
        }
    }

    /// Adds the rows of a function with the same result type, which was since given the same call.
    pub fn take_over(self) {
        // SAFETY: what that function has left in our place is a store of such rows, and is ours to end.
        unsafe {
            let theirs = std::ptr::replace(&raw mut (*self.info).setResult, self.store);
            if theirs.is_null() || theirs == self.store {
                return;
            }
            let kind = &raw const pg_sys::TTSOpsMinimalTuple;
            let slot = pg_sys::MakeSingleTupleTableSlot(self.columns, kind);
            while pg_sys::tuplestore_gettupleslot(theirs, true, false, slot) {
                pg_sys::tuplestore_puttupleslot(self.store, slot);
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            pg_sys::tuplestore_end(theirs);
        }
    }
}
