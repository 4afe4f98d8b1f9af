//! What the library must know of Citus.

use pgrx::Internal;
use pgrx::prelude::*;

/// A planner support function. Citus crashes the coordinator when it routes a call by NULL, so this
/// turns a NULL first argument into `''`, which is no source either.
#[pg_extern(sql = false)]
fn never_null_source(request: Internal) -> Internal {
    let request = request.unwrap().unwrap_or(pg_sys::Datum::null()).cast_mut_ptr();
    // SAFETY: the planner passes a node, and reads a node or a null pointer back.
    Internal::from(Some(pg_sys::Datum::from(unsafe { simplify(request) })))
}

unsafe fn simplify(request: *mut pg_sys::Node) -> *mut pg_sys::FuncExpr {
    let first = |call: *mut pg_sys::FuncExpr| {
        // SAFETY: the function has arguments, and the planner has put them in their order.
        unsafe { (*(*(*call).args).elements).ptr_value.cast::<pg_sys::Const>() }
    };
    // SAFETY: each node's tag is checked before its fields are read, and only a copy is changed.
    unsafe {
        if !pgrx::is_a(request, pg_sys::NodeTag::T_SupportRequestSimplify) {
            return std::ptr::null_mut();
        }
        let call = (*request.cast::<pg_sys::SupportRequestSimplify>()).fcall;
        if !pgrx::is_a(first(call).cast(), pg_sys::NodeTag::T_Const) || !(*first(call)).constisnull
        {
            return std::ptr::null_mut();
        }
        let copy = pg_sys::copyObjectImpl(call.cast()).cast();
        (*first(copy)).constvalue = pg_sys::cstring_to_text(c"".as_ptr()).into();
        (*first(copy)).constisnull = false;
        copy
    }
}
