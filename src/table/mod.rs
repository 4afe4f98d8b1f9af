//! Reads and updates single rows without a plan, as logical replication's worker does.
//!
//! Starting the executor costs more than the row that it is started for. Constraints, indexes, WAL
//! and predicate locks are as for a statement. Only a unique index can make it wait for a row. `None`
//! means that a statement must do the work, be it for a lock or for a table that is not as we made it.

mod updater;

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::ScanDirection::{BackwardScanDirection, ForwardScanDirection};
use pgrx::pg_sys::SnapshotType::SNAPSHOT_DIRTY;
use pgrx::pg_sys::{LockTupleMode, TM_Result};
use pgrx::prelude::*;

use crate::convert;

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

/// What the next column of an index must be.
pub enum Key<'a> {
    Is(DatumWithOid<'a>),
    AtMost(DatumWithOid<'a>),
}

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

    /// The rows that a statement would see if it started now, in the order of a B-tree.
    pub fn scan(&self, index: &CStr, keys: &[Key]) -> Option<Scan<'_>> {
        self.begin(index, keys, false)
    }

    /// Whether a row is such, among those that a unique index would look at: uncommitted ones too.
    /// It can miss a row whose update commits meanwhile.
    pub fn may_have(&self, index: &CStr, keys: &[Key], such: impl Fn(&Row) -> bool) -> bool {
        self.begin(index, keys, true).is_none_or(|mut rows| rows.any(|row| such(&row)))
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

/// A copy of one version of a row. The calling statement's snapshot keeps its place from being reused.
pub struct Row<'t> {
    table: &'t Table,
    tuple: pg_sys::HeapTuple,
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
