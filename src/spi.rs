//! Statements that are planned once per backend, and the settings they run under.
//!
//! pgrx's own SPI wrapper cannot choose a statement's snapshot, which [`Statement::run_latest`]
//! needs.

use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pgrx::datum::DatumWithOid;
use pgrx::prelude::*;
use pgrx::spi::SpiClient;

use crate::convert;

/// Its arguments must have the same types in every call.
pub struct Statement {
    sql: &'static CStr,
    plan: AtomicPtr<pg_sys::_SPI_plan>,
}

impl Statement {
    pub const fn new(sql: &'static CStr) -> Self {
        Self { sql, plan: AtomicPtr::new(null_mut()) }
    }

    /// Runs under the transaction's own isolation level.
    pub fn run<'c>(&self, client: &'c SpiClient, args: &[DatumWithOid]) -> Rows<'c> {
        self.execute(client, args, false)
    }

    /// Sees everything committed so far, even in a transaction with an older snapshot, the way a
    /// foreign key check does.
    pub fn run_latest<'c>(&self, client: &'c SpiClient, args: &[DatumWithOid]) -> Rows<'c> {
        self.execute(client, args, true)
    }

    fn execute<'c>(
        &self,
        _connected: &'c SpiClient,
        args: &[DatumWithOid],
        latest: bool,
    ) -> Rows<'c> {
        let plan = self.plan(args);
        let (mut values, nulls) = convert::datums(args);
        let nulls =
            Vec::from_iter(nulls.iter().map(|null| if *null { b'n' } else { b' ' } as c_char));
        // SAFETY: SPI is connected, and `plan` has checked the number and types of the arguments.
        unsafe {
            let snapshot = if latest { pg_sys::GetLatestSnapshot() } else { null_mut() };
            let (values, nulls) = (values.as_mut_ptr(), nulls.as_ptr());
            let status = pg_sys::SPI_execute_snapshot(
                plan,
                values,
                nulls,
                snapshot,
                null_mut(),
                false,
                true,
                0,
            );
            assert!(status >= 0, "SPI refused a statement with status {status}");
            Rows {
                table: pg_sys::SPI_tuptable,
                count: pg_sys::SPI_processed as usize,
                client: PhantomData,
            }
        }
    }

    fn plan(&self, args: &[DatumWithOid]) -> pg_sys::SPIPlanPtr {
        let mut plan = self.plan.load(Relaxed);
        // SAFETY: SPI is connected, and a kept plan lives as long as the backend. PostgreSQL plans
        // it again by itself when the objects in it change.
        unsafe {
            if plan.is_null() {
                let mut types: Vec<_> = args.iter().map(DatumWithOid::oid).collect();
                plan =
                    pg_sys::SPI_prepare(self.sql.as_ptr(), types.len() as i32, types.as_mut_ptr());
                assert_eq!(pg_sys::SPI_keepplan(plan), 0);
                self.plan.store(plan, Relaxed);
            }
            let planned =
                (0..pg_sys::SPI_getargcount(plan)).map(|i| pg_sys::SPI_getargtypeid(plan, i));
            assert!(planned.eq(args.iter().map(DatumWithOid::oid)));
        }
        plan
    }
}

/// A statement's result. It lives until the SPI connection ends.
pub struct Rows<'c> {
    table: *mut pg_sys::SPITupleTable,
    /// The rows returned or, by a statement that returns none, written.
    pub count: usize,
    client: PhantomData<&'c ()>,
}

impl Rows<'_> {
    /// The value in a row (from 0) and column (from 1). `None` if it is NULL or there is no such row.
    pub fn get<T: FromDatum + IntoDatum + 'static>(&self, row: usize, column: i32) -> Option<T> {
        self.read(row, column, |kind| kind == T::type_oid())
    }

    /// The content of a value of any type of variable length.
    pub fn bytes(&self, row: usize, column: i32) -> Option<Vec<u8>> {
        // SAFETY: the oid is a type's.
        self.read(row, column, |kind| unsafe { pg_sys::get_typlen(kind) } == -1)
    }

    fn read<T: FromDatum>(
        &self,
        row: usize,
        column: i32,
        fits: fn(pg_sys::Oid) -> bool,
    ) -> Option<T> {
        if self.table.is_null() || row >= self.count {
            return None;
        }
        // SAFETY: the table is alive, the row is in range, and the column's type is checked.
        unsafe {
            let (tuple, columns) = (*(*self.table).vals.add(row), (*self.table).tupdesc);
            assert!(fits(pg_sys::SPI_gettypeid(columns, column)));
            let mut is_null = false;
            let datum = pg_sys::SPI_getbinval(tuple, columns, column, &mut is_null);
            T::from_datum(datum, is_null)
        }
    }
}

/// Changes a setting of the session, for as long as `action` says.
pub fn set(name: &CStr, value: &CStr, action: pg_sys::GucAction::Type) {
    let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
    // SAFETY: both texts are C strings.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            context,
            source,
            action,
            true,
            0,
            false,
        );
    }
}
