//! The fast path of `claim_jobs` and `complete_job`: a job that nothing holds up.
//!
//! It decides nothing else. Wherever it cannot go on, it hands the call to `sql/jobs/`, which has the
//! rules, and `tests/jobs/test_fast_path.py` holds the two equal. These two entry points are written
//! out, since `#[pg_extern]` would put that [`Call`](crate::call::Call) under its guard.

mod claim;
mod complete;
mod payload;
mod subscriptions;
mod turns;

use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};
use pgrx::{pg_getarg, pgrx_extern_c_guard};

use crate::result_set::ResultSet;

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn claim_jobs(call: FunctionCallInfo) -> Datum {
    // SAFETY: `sql/native/jobs.sql` declares these types, and no value here has a destructor.
    unsafe {
        let (jobs, rest) = pgrx_extern_c_guard(|| {
            let jobs = ResultSet::of(call);
            (jobs, claim::claim(jobs, pg_getarg(call, 0), pg_getarg(call, 1), pg_getarg(call, 2)))
        });
        if let Some(rest) = rest {
            rest.make((*call).resultinfo);
            pgrx_extern_c_guard(|| jobs.take_over());
        }
    }
    Datum::null()
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn complete_job(call: FunctionCallInfo) -> Datum {
    // SAFETY: as above.
    unsafe {
        if let Some(rest) = pgrx_extern_c_guard(|| complete::complete(pg_getarg(call, 0))) {
            rest.make(std::ptr::null_mut());
        }
    }
    true.into()
}

#[unsafe(no_mangle)]
extern "C" fn pg_finfo_claim_jobs() -> &'static Pg_finfo_record {
    &Pg_finfo_record { api_version: 1 }
}

#[unsafe(no_mangle)]
extern "C" fn pg_finfo_complete_job() -> &'static Pg_finfo_record {
    &Pg_finfo_record { api_version: 1 }
}
