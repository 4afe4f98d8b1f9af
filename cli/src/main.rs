//! The `webhook-ledger` command. It holds no rule of its own: it calls the ledger's public SQL.

mod add_source;
mod address;
mod adopt;
mod console;
mod database;
mod doctor;
mod input;
mod install;
mod jobs;
mod listen;
mod maintain;
mod notices;
mod send;
mod serve;
mod story;
mod tail;
mod terminal;
mod trace;
mod web;
mod words;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::Parser;

const GUIDE: &str = "\
The database is named by DATABASE_URL, or by PGHOST and the other PG variables.

To begin:
  export DATABASE_URL=postgres://me@localhost/shop
  webhook-ledger install
  webhook-ledger add-source stripe --consumer credit
  webhook-ledger serve

The exit code is 0 for success, 1 for a failure, and 2 for a mistake in the arguments.";

/// Receive webhooks into PostgreSQL, and see what became of them
#[derive(Parser)]
#[command(name = "webhook-ledger", version, after_help = GUIDE)]
enum Command {
    Install(install::Args),
    AddSource(add_source::Args),
    Serve(serve::Args),
    Send(send::Args),
    Tail(tail::Args),
    Trace(trace::Args),
    Jobs(jobs::ListArgs),
    Retry(jobs::RetryArgs),
    Doctor(doctor::Args),
    Adopt(adopt::Args),
    Maintain(maintain::Args),
    Console(console::Args),
}

fn run(command: Command) -> Result<()> {
    notices::listen()?;
    if let Command::Install(install::Args { print: true, .. }) = command {
        return install::print();
    }
    let address = address::from_environment()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Install(args) => install::run(args, address).await,
            Command::AddSource(args) => add_source::run(args, address).await,
            Command::Serve(args) => serve::run(args, address).await,
            Command::Send(args) => send::run(args, address).await,
            Command::Tail(args) => tail::run(args, address).await,
            Command::Trace(args) => trace::run(args, address).await,
            Command::Jobs(args) => jobs::list(args, address).await,
            Command::Retry(args) => jobs::retry(args, address).await,
            Command::Doctor(args) => doctor::run(args, address).await,
            Command::Adopt(args) => adopt::run(args, address).await,
            Command::Maintain(args) => maintain::run(args, address).await,
            Command::Console(args) => console::run(args, address).await,
        }
    });
    runtime.shutdown_background();
    result
}

fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    // A reader such as `head` has seen enough, which needs no message.
    if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
        terminal::complain(&error);
    }
    ExitCode::FAILURE
}
