-- CREATE OR REPLACE cannot change a routine's result, or the names of its arguments.

DROP FUNCTION IF EXISTS
    webhook._add_guard, webhook._add_tallies, webhook._alter_briefly, webhook._arm, webhook._at_commit,
    webhook._await_confirmation, webhook._await_standbys, webhook._begin_removal, webhook._check_algorithm,
    webhook._check_citus, webhook._check_guardable, webhook._check_kept_headers, webhook._check_key,
    webhook._check_secret, webhook._clear_guard_ids, webhook._commit_durably, webhook._count, webhook._count_on_shards,
    webhook._drop_local_rows, webhook._drop_stray_guards, webhook._finish_import, webhook._forget_retired,
    webhook._hide_statement, webhook._hold_ingest, webhook._hold_shards, webhook._import_ids, webhook._keep_headers,
    webhook._keep_variant, webhook._make_drop_guard, webhook._make_triggers, webhook._mark_followed,
    webhook._needs_own_transaction, webhook._needs_read_committed, webhook._note_covered, webhook._note_departure,
    webhook._note_first_row, webhook._one_way_to_shards, webhook._pass_turn, webhook._place_tables,
    webhook._reach_shards, webhook._read_receipt, webhook._recorded_formerly, webhook._refuse_new_ids, webhook._refuse_receipt,
    webhook._refuse_removed_name, webhook._refuse_stale_guard, webhook._refuse_stale_source,
    webhook._refuse_unconfirmed, webhook._route_calls, webhook._run_job, webhook._settle_backlog, webhook._shard_update,
    webhook._strip_grants, webhook._tables, webhook._turn_synchronous_commit_on, webhook._unpark,
    webhook._wait_for_ingest, webhook._wait_for_repeats, webhook._wake, webhook._write_counts;
