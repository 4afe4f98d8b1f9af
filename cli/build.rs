//! Puts the SQL edition together, for the program to carry.

use std::{env, error::Error, fs, path::Path, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    for input in ["../Cargo.toml", "../providers", "../scripts/assemble", "../sql"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let made = Command::new("bash").args(["../scripts/assemble", "plain"]).output()?;
    if !made.status.success() {
        return Err(String::from_utf8_lossy(&made.stderr).into());
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("webhook_ledger.sql"), made.stdout)?)
}
