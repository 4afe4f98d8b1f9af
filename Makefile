# Every target installs what it lacks and starts its own servers. PG=<major> picks the PostgreSQL;
# ARGS goes to the torture run, the benchmark or the fuzzer. EDITION=sql is for the demo and the torture run.
export PG EDITION

.PHONY: build sql server demo test lint test-citus torture bench fuzz package tools
.NOTPARALLEL:

build:
	@scripts/setup build
	@scripts/install

sql:
	@mkdir -p dist
	@scripts/assemble plain >dist/webhook_ledger.sql
	@echo 'wrote dist/webhook_ledger.sql'

tools:
	@scripts/setup build pgrx test

server:
	@scripts/setup server

demo: $(if $(filter sql,$(EDITION)),server sql,build)
	@scripts/run examples/demo/run

lint: tools
	@scripts/lint

test:
	@scripts/test

test-citus: tools build
	@scripts/install-earlier
	@scripts/run pytest --quiet --numprocesses 2 -m "not one_server" tests/citus

torture: tools build
	@scripts/run python -m torture $(ARGS)

bench: tools build
	@scripts/install-earlier
	@scripts/run python -m bench $(ARGS)

fuzz:
	@scripts/fuzz $(ARGS)

package:
	@scripts/package
