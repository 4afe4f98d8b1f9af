//! Makes a user's `only_when` safe to put in a statement.
//!
//! PostgreSQL parses it as one expression and prints it back. The user's own text is never run.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use pgrx::prelude::*;

use crate::convert::raise;
use crate::spi;

/// The condition with every name in full, and its columns qualified by `row`.
///
/// Names are looked up with the caller's `search_path`, so this function must not pin its own.
#[pg_extern(sql = false)]
fn condition(table: pg_sys::Oid, only_when: &str, row: &str) -> String {
    if only_when.len() > 64 * 1024 {
        raise(
            PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
            "only_when is over 64 KiB".into(),
            "Give a short condition, such as status = 'paid'.",
        );
    }
    let c_string = |text: &str| CString::new(text).unwrap_or_default();
    let statement = c_string(&format!("SELECT WHERE {only_when}"));
    // SAFETY: a transaction is open, and every pointer is from the call before it.
    unsafe {
        let expression = analyse(table, parse(&statement));
        if is_mutable(expression) || reads_system_column(expression) {
            raise(
                PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                "only_when must depend on the row alone".into(),
                "Use the table's own columns, and immutable functions, default arguments and \
                 casts, as in the condition of a partial index.",
            );
        }
        print(expression, table, &c_string(row))
    }
}

unsafe fn parse(statement: &CStr) -> *mut pg_sys::Node {
    // SAFETY: text that starts with SELECT parses to a list whose first item is a SelectStmt.
    unsafe {
        let parsed =
            pg_sys::raw_parser(statement.as_ptr(), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
        let first = (*(*parsed).elements).ptr_value.cast::<pg_sys::RawStmt>();
        let select = &*(*first).stmt.cast::<pg_sys::SelectStmt>();
        let lists =
            [select.groupClause, select.windowClause, select.sortClause, select.lockingClause];
        let nodes = [select.havingClause, select.limitCount, select.limitOffset];
        if (*parsed).length != 1
            || select.whereClause.is_null()
            || lists.iter().any(|list| !list.is_null())
            || nodes.iter().any(|node| !node.is_null())
        {
            raise(
                PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
                "only_when must be a single condition".into(),
                "For example: status = 'paid'.",
            );
        }
        select.whereClause
    }
}

/// Subqueries, aggregates and parameters are refused here, as in a trigger's WHEN.
unsafe fn analyse(table: pg_sys::Oid, parsed: *mut pg_sys::Node) -> *mut pg_sys::Node {
    let lock = pg_sys::AccessShareLock as i32;
    // SAFETY: `parsed` is a raw expression, and the relation stays open while it is analysed.
    unsafe {
        let relation = pg_sys::try_relation_open(table, lock);
        if relation.is_null() {
            raise(
                PgSqlErrorCode::ERRCODE_UNDEFINED_TABLE,
                format!("no table has oid {}", table.to_u32()),
                "Pass the table's name.",
            );
        }
        let state = pg_sys::make_parsestate(null_mut());
        let item =
            pg_sys::addRangeTableEntryForRelation(state, relation, lock, null_mut(), false, true);
        pg_sys::addNSItemToQuery(state, item, false, true, true);
        let expression =
            pg_sys::transformExpr(state, parsed, pg_sys::ParseExprKind::EXPR_KIND_TRIGGER_WHEN);
        let expression = pg_sys::coerce_to_boolean(state, expression, c"only_when".as_ptr());
        pg_sys::assign_expr_collations(state, expression);
        pg_sys::relation_close(relation, lock);
        expression
    }
}

/// Default arguments appear only once an expression is planned, so it is judged in both forms.
unsafe fn is_mutable(expression: *mut pg_sys::Node) -> bool {
    // SAFETY: `expression` is analysed, and the planner works on a copy.
    unsafe {
        pg_sys::contain_mutable_functions(expression)
            || pg_sys::contain_mutable_functions(
                pg_sys::expression_planner(expression.cast()).cast(),
            )
    }
}

/// Such as `ctid` or `xmin`, which change while the row's values do not.
unsafe fn reads_system_column(expression: *mut pg_sys::Node) -> bool {
    let offset = pg_sys::FirstLowInvalidHeapAttributeNumber;
    let mut columns = null_mut();
    // SAFETY: `expression` is analysed, with the table as its first and only relation.
    unsafe {
        pg_sys::pull_varattnos(expression, 1, &mut columns);
        (offset + 1..0).any(|column| pg_sys::bms_is_member(column - offset, columns))
    }
}

/// Prints under the settings that make the text mean the same in any session, as `pg_dump` does.
unsafe fn print(expression: *mut pg_sys::Node, table: pg_sys::Oid, row: &CStr) -> String {
    let settings = [
        (c"search_path", c"pg_catalog, pg_temp"),
        (c"datestyle", c"ISO"),
        (c"intervalstyle", c"postgres"),
        (c"extra_float_digits", c"3"),
        (c"standard_conforming_strings", c"on"),
    ];
    // SAFETY: `expression` refers to `table` alone. An error restores the settings by itself.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings {
            spi::set(name, value, pg_sys::GucAction::GUC_ACTION_SAVE);
        }
        let context = pg_sys::deparse_context_for(row.as_ptr(), table);
        let text = pg_sys::deparse_expression(expression, context, true, false);
        pg_sys::AtEOXact_GUC(true, level);
        CStr::from_ptr(text).to_string_lossy().into_owned()
    }
}
