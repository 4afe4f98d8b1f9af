# Every target installs what it lacks and starts its own servers. PG=<major> picks the PostgreSQL;
# ARGS goes to the torture run, the benchmark or the fuzzer. EDITION=sql is for demo, psql and torture.
export PG EDITION

.PHONY: build sql server demo psql test lint test-citus torture bench fuzz package tools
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

demo psql: $(if $(filter sql,$(EDITION)),server sql,build)

demo:
	@scripts/run examples/demo/run

# psql runs PSQLRC as it starts, which here installs the SQL edition.
psql:
	@$(if $(filter sql,$(EDITION)),PSQLRC=dist/webhook_ledger.sql) scripts/run examples/with-server psql

lint: tools
	@scripts/lint

test:
	@scripts/test

test-citus: tools build
	@scripts/cli build
	@scripts/install-earlier
	@scripts/run pytest --quiet --numprocesses 2 -m "not one_server" tests/citus

torture: tools build
	@$(if $(filter --programs,$(ARGS)),scripts/cli build)
	@scripts/run python -m torture $(ARGS)

bench: tools build
	@scripts/install-earlier
	@scripts/run python -m bench $(ARGS)

fuzz:
	@scripts/fuzz $(ARGS)

package:
	@scripts/package
