//! Finding rows by an index.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::ScanDirection::{BackwardScanDirection, ForwardScanDirection};
use pgrx::pg_sys::SnapshotType::SNAPSHOT_DIRTY;
use pgrx::prelude::*;

use super::{Relation, Row, Table};

/// What the next column of an index must be.
pub enum Key<'a> {
    Is(DatumWithOid<'a>),
    AtMost(DatumWithOid<'a>),
}

impl Table {
    /// The rows that a statement would see if it started now, in the order of a B-tree.
    pub fn scan(&self, index: &CStr, keys: &[Key]) -> Option<Scan<'_>> {
        self.begin(index, keys, false)
    }

    /// Whether there is a row as a unique index judges that: an uncommitted one counts.
    pub fn may_have(&self, index: &CStr, keys: &[Key]) -> bool {
        self.begin(index, keys, true).is_none_or(|mut rows| rows.next().is_some())
    }

    fn begin(&self, index: &CStr, keys: &[Key], is_dirty: bool) -> Option<Scan<'_>> {
        let index = Relation::open(index, pg_sys::AccessShareLock, pg_sys::RELKIND_INDEX)?;
        // SAFETY: both relations are open, and each key's type is checked against its column's.
        unsafe {
            let (table, tree, about) = (self.0.0, &*index.0, &*(*index.0).rd_index);
            if about.indrelid != (*table).rd_id
                || !about.indisvalid
                || (*tree.rd_rel).relam != pg_sys::BTREE_AM_OID
                || (about.indnkeyatts as usize) < keys.len()
            {
                return None;
            }
            let entries = keys.iter().enumerate().map(|(at, key)| scan_key(tree, at, key));
            let mut entries: Vec<_> = entries.collect::<Option<_>>()?;
            let count = entries.len() as i32;

            pg_sys::CommandCounterIncrement();
            let snapshot = if is_dirty {
                let mut dirty = PgBox::<pg_sys::SnapshotData>::alloc0();
                dirty.snapshot_type = SNAPSHOT_DIRTY;
                dirty.into_pg()
            } else {
                pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot())
            };
            #[cfg(not(feature = "pg18"))]
            let state = pg_sys::index_beginscan(table, index.0, snapshot, count, 0);
            #[cfg(feature = "pg18")]
            let state = pg_sys::index_beginscan(table, index.0, snapshot, null_mut(), count, 0);
            pg_sys::index_rescan(state, entries.as_mut_ptr(), count, null_mut(), 0);
            let slot = pg_sys::table_slot_create(table, null_mut());
            let direction = ForwardScanDirection;
            Some(Scan { table: self, _index: index, state, slot, snapshot, direction })
        }
    }
}

/// # Safety
///
/// `index` is open, and has more than `at` key columns.
unsafe fn scan_key(
    index: &pg_sys::RelationData,
    at: usize,
    key: &Key,
) -> Option<pg_sys::ScanKeyData> {
    let (strategy, value) = match key {
        Key::Is(value) => (pg_sys::BTEqualStrategyNumber, value),
        Key::AtMost(value) => (pg_sys::BTLessEqualStrategyNumber, value),
    };
    let mut entry = pg_sys::ScanKeyData::default();
    // SAFETY: these arrays have an element for each key column.
    unsafe {
        let (family, of) = (*index.rd_opfamily.add(at), *index.rd_opcintype.add(at));
        let datum = value.datum().filter(|_| value.oid() == of)?.sans_lifetime();
        let function =
            pg_sys::get_opcode(pg_sys::get_opfamily_member(family, of, of, strategy as _));
        pg_sys::ScanKeyInit(&mut entry, at as i16 + 1, strategy as _, function, datum);
        entry.sk_collation = *index.rd_indcollation.add(at);
    }
    Some(entry)
}

pub struct Scan<'t> {
    table: &'t Table,
    _index: Relation,
    state: pg_sys::IndexScanDesc,
    slot: *mut pg_sys::TupleTableSlot,
    snapshot: pg_sys::Snapshot,
    direction: pg_sys::ScanDirection::Type,
}

impl Scan<'_> {
    pub fn backwards(mut self) -> Self {
        self.direction = BackwardScanDirection;
        self
    }
}

impl<'t> Iterator for Scan<'t> {
    type Item = Row<'t>;

    fn next(&mut self) -> Option<Row<'t>> {
        pgrx::check_for_interrupts!();
        // SAFETY: the scan is open, and the slot is of its table.
        unsafe {
            pg_sys::index_getnext_slot(self.state, self.direction, self.slot)
                .then(|| Row { table: self.table, tuple: pg_sys::ExecCopySlotHeapTuple(self.slot) })
        }
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: we made each of these.
            unsafe {
                pg_sys::ExecDropSingleTupleTableSlot(self.slot);
                pg_sys::index_endscan(self.state);
                if (*self.snapshot).snapshot_type != SNAPSHOT_DIRTY {
                    pg_sys::UnregisterSnapshot(self.snapshot);
                }
            }
        }
    }
}
