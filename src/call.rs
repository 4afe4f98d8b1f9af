//! Calls of our SQL functions whose errors must reach the client as they are.
//!
//! pgrx turns a SQLSTATE that it does not know, such as WH500, into XX000. So a call is prepared
//! under pgrx's guard and made outside it.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::datum::DatumWithOid;
use pgrx::pg_sys::{FunctionCallInfo, FunctionCallInfoBaseData, NullableDatum};
use pgrx::prelude::*;

use crate::convert;

/// It lives in the current memory context, as its arguments must.
#[derive(Clone, Copy)]
pub struct Call(FunctionCallInfo);

impl Call {
    pub fn of(name: &CStr, args: &[DatumWithOid]) -> Self {
        let types = Vec::from_iter(args.iter().map(DatumWithOid::oid));
        let (values, nulls) = convert::datums(args);
        // SAFETY: the names are only read, the function takes these types, and there is room for them.
        unsafe {
            let name = [c"webhook", name].iter().fold(null_mut(), |list, part| {
                pg_sys::lappend(list, pg_sys::makeString(part.as_ptr().cast_mut()).cast())
            });
            let oid = pg_sys::LookupFuncName(name, args.len() as i32, types.as_ptr(), false);
            let size =
                size_of::<FunctionCallInfoBaseData>() + args.len() * size_of::<NullableDatum>();
            let call: FunctionCallInfo = pg_sys::palloc0(size).cast();
            (*call).flinfo = pg_sys::palloc0(size_of::<pg_sys::FmgrInfo>()).cast();
            pg_sys::fmgr_info(oid, (*call).flinfo);
            ((*call).nargs, (*call).fncollation) =
                (args.len() as i16, pg_sys::DEFAULT_COLLATION_OID);
            for (at, (value, isnull)) in values.into_iter().zip(nulls).enumerate() {
                (*call).args.as_mut_ptr().add(at).write(NullableDatum { value, isnull });
            }
            Self(call)
        }
    }

    /// Its result is dropped.
    ///
    /// # Safety
    ///
    /// An error jumps past the Rust frames above, so none may hold a value with a destructor.
    pub unsafe fn make(self) {
        // SAFETY: `of` has filled in the rest, and the function is not strict.
        unsafe {
            if let Some(function) = (*(*self.0).flinfo).fn_addr {
                function(self.0);
            }
        }
    }
}
