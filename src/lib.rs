//! The PostgreSQL side of webhook_ledger.
//!
//! Every SQL object, the functions written in Rust included, is declared under `sql/`. To follow
//! one delivery, read `sql/ledger/ingest.sql`, then [`open`], [`source`] and the core crate.

use pgrx::pg_guard;

mod cache;
mod call;
mod citus;
mod commit;
mod condition;
mod convert;
mod durable;
mod guard;
mod lock;
mod log;
mod open;
mod pending;
mod secrets;
mod source;
mod spi;
mod verify;

pgrx::pg_module_magic!(name, version);

#[pg_guard]
pub extern "C-unwind" fn _PG_init() {
    commit::watch();
    log::watch();
}

// The install script, as `build.rs` assembled it.
include!(concat!(env!("OUT_DIR"), "/install.rs"));

#[cfg(feature = "pg_test")]
mod pg_tests;

/// The hooks that `cargo pgrx test` expects at the crate's root.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        Vec::new()
    }
}
