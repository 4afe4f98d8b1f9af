//! Writes a row's new version, with the table's checks and index expressions compiled once.
//!
//! PostgreSQL compiles them for every statement, which takes longer than the write. Here they are
//! kept until the table's definition changes, provided that they call only built-in functions.

use std::cell::Cell;
use std::ptr::null_mut;
use std::slice;

use pgrx::prelude::*;

thread_local! {
    /// Taken out while it is in use, so that an error leaves nothing half done here.
    static KEPT: Cell<Option<Updater>> = const { Cell::new(None) };
    /// The table that `KEPT` is true of. An invalidation makes it the invalid oid.
    static TABLE: Cell<Option<pg_sys::Oid>> = const { Cell::new(None) };
}

struct Updater {
    /// Its memory holds everything that is kept.
    state: *mut pg_sys::EState,
    target: *mut pg_sys::ResultRelInfo,
    indexes: Vec<pg_sys::Oid>,
    may_be_kept: bool,
}

/// # Safety
///
/// `table` is open to update, and has no update trigger or generated column. `old` is the newest
/// version of one of its rows, and is locked. `new` has the same columns.
pub unsafe fn update(table: pg_sys::Relation, old: pg_sys::HeapTuple, new: pg_sys::HeapTuple) {
    // SAFETY: as above. The memory is under the caller's while in use, so an error frees it.
    unsafe {
        let updater = Updater::reopen(table).unwrap_or_else(|| Updater::open(table));
        let Updater { state, target, .. } = updater;
        let slots = [old, new].map(|tuple| {
            let kind = &raw const pg_sys::TTSOpsHeapTuple;
            let slot = pg_sys::MakeSingleTupleTableSlot((*table).rd_att, kind);
            pg_sys::ExecStoreHeapTuple(tuple, slot, false)
        });
        (*state).es_snapshot = pg_sys::GetActiveSnapshot();
        let outer = pg_sys::MemoryContextSwitchTo((*state).es_query_cxt);
        pg_sys::ExecSimpleRelationUpdate(target, state, null_mut(), slots[0], slots[1]);
        pg_sys::ExecCloseIndices(target);
        pg_sys::MemoryContextSwitchTo(outer);
        slots.into_iter().for_each(|slot| pg_sys::ExecDropSingleTupleTableSlot(slot));

        if updater.may_be_kept {
            pg_sys::MemoryContextReset((*(*state).es_per_tuple_exprcontext).ecxt_per_tuple_memory);
            pg_sys::MemoryContextSetParent((*state).es_query_cxt, pg_sys::CacheMemoryContext);
            KEPT.set(Some(updater));
        } else {
            pg_sys::FreeExecutorState(state);
        }
    }
}

impl Updater {
    unsafe fn open(table: pg_sys::Relation) -> Self {
        // SAFETY: the table is open, and each of the target's two arrays has an element for each index.
        unsafe {
            if TABLE.replace(Some((*table).rd_id)).is_none() {
                pg_sys::CacheRegisterRelcacheCallback(Some(invalidated), pg_sys::Datum::null());
            }
            let state = pg_sys::CreateExecutorState();
            pg_sys::MakePerTupleExprContext(state);
            let outer = pg_sys::MemoryContextSwitchTo((*state).es_query_cxt);
            let target = pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast();
            pg_sys::InitResultRelInfo(target, table, 0, null_mut(), 0);
            pg_sys::ExecOpenIndices(target, false);
            pg_sys::MemoryContextSwitchTo(outer);

            let count = (*target).ri_NumIndices;
            let indexes = elements((*target).ri_IndexRelationDescs, count).iter();
            let checks = (*(*table).rd_att).constr.as_ref();
            let checks = checks.map_or(&[][..], |all| elements(all.check, all.num_check.into()));
            let may_be_kept = checks.iter().all(|it| is_built_in(pg_sys::stringToNode(it.ccbin)))
                && elements((*target).ri_IndexRelationInfo, count).iter().all(|index| {
                    // Other kinds of index keep pointers there from one row to the next.
                    (**index).ii_Am == pg_sys::BTREE_AM_OID
                        && is_built_in((**index).ii_Predicate)
                        && is_built_in((**index).ii_Expressions)
                });
            Self { state, target, indexes: indexes.map(|it| (**it).rd_id).collect(), may_be_kept }
        }
    }

    unsafe fn reopen(table: pg_sys::Relation) -> Option<Self> {
        let kept = KEPT.take()?;
        // SAFETY: the table is locked, and has these indexes for as long as nothing invalidates it.
        unsafe {
            if TABLE.get() != Some((*table).rd_id) {
                pg_sys::FreeExecutorState(kept.state);
                return None;
            }
            pg_sys::MemoryContextSetParent(
                (*kept.state).es_query_cxt,
                pg_sys::CurrentMemoryContext,
            );
            (*kept.target).ri_RelationDesc = table;
            for (at, oid) in kept.indexes.iter().enumerate() {
                let index = pg_sys::index_open(*oid, pg_sys::RowExclusiveLock as _);
                (*kept.target).ri_IndexRelationDescs.add(at).write(index);
            }
        }
        Some(kept)
    }
}

/// Whether nothing in an expression, or in a list of them, can be replaced.
unsafe fn is_built_in<T>(expression: *mut T) -> bool {
    let (mut tables, mut others) = (null_mut(), null_mut());
    // SAFETY: the planner takes any node or none, and leaves it as it was.
    unsafe { pg_sys::expression_planner_with_deps(expression.cast(), &mut tables, &mut others) };
    tables.is_null() && others.is_null()
}

unsafe fn elements<'a, T>(first: *mut T, count: i32) -> &'a [T] {
    // SAFETY: the caller knows that there are this many. An empty array may be a null pointer.
    if count > 0 { unsafe { slice::from_raw_parts(first, count as usize) } } else { &[] }
}

/// An invalid oid stands for every table.
#[pg_guard]
unsafe extern "C-unwind" fn invalidated(_arg: pg_sys::Datum, table: pg_sys::Oid) {
    if table == pg_sys::InvalidOid || Some(table) == TABLE.get() {
        TABLE.set(Some(pg_sys::InvalidOid));
    }
}
