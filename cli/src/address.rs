//! Where the database is, and whom to trust on the way there.

use std::{env, path::PathBuf, sync::LazyLock};

use anyhow::{Context, Result, anyhow, ensure};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::{terminal::hinted, web};

pub type Address = PgConnectOptions;

pub const HINT: &str = "Set DATABASE_URL, as in postgres://user:password@host:5432/database, \
    or PGHOST and the other PG variables. In a URL, write a password's @ / # ? as %40 %2F %23 %3F.";

/// Call it before any thread is started.
pub fn from_environment() -> Result<Address> {
    let text = env::var("DATABASE_URL").unwrap_or_default();
    // The cause is left out, since it could quote a password.
    let unreadable = || hinted("DATABASE_URL is not a PostgreSQL address", HINT);
    let mut url = as_url(text.trim()).ok_or_else(unreadable)?;
    if let Ok(mode) = env::var("PGSSLMODE") {
        mode.parse::<PgSslMode>().context("PGSSLMODE is not valid")?;
    }
    let given = |name| url.query_pairs().filter(|(key, _)| key == name).last();
    let roots = given("sslrootcert").map(|(_, path)| PathBuf::from(&*path));
    let roots = roots.or(env::var_os("PGSSLROOTCERT").map(PathBuf::from)).or_else(|| {
        env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|path| path.exists())
    });
    if given("application_name").is_none() && env::var_os("PGAPPNAME").is_none() {
        url.query_pairs_mut().append_pair("application_name", "webhook-ledger");
    }
    let address = Address::from_url(&url).map_err(|_| unreadable())?;
    // PgBouncer refuses a connection that sets extra_float_digits.
    with_trust(address.extra_float_digits(None).disable_statement_logging(), roots)
}

/// It also takes libpq's other form, `host=db user=me`, where no value is quoted.
fn as_url(text: &str) -> Option<Url> {
    if text.starts_with("postgres://") || text.starts_with("postgresql://") {
        // An @ further on means that a / # or ? has cut a password short, and made a host of it.
        return Url::parse(text)
            .ok()
            .filter(|url| url.fragment().is_none() && !url.path().contains('@'));
    }
    let pairs = text.split_whitespace().map(|pair| {
        pair.split_once('=').filter(|(key, value)| !key.contains(':') && !value.starts_with('\''))
    });
    Url::parse_with_params("postgres://", pairs.collect::<Option<Vec<_>>>()?).ok()
}

/// As in libpq, a file of roots is the only thing trusted, and `require` then checks against it.
fn with_trust(address: Address, roots: Option<PathBuf>) -> Result<Address> {
    let mode = address.get_ssl_mode();
    let Some(roots) = roots else {
        ensure!(
            !matches!(mode, PgSslMode::VerifyCa),
            hinted("sslmode=verify-ca needs sslrootcert", "Name the file, or use verify-full.")
        );
        return Ok(address);
    };
    if roots.as_os_str() == "system" {
        return Ok(address.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull));
    }
    let mode = match mode {
        PgSslMode::Require => PgSslMode::VerifyCa,
        PgSslMode::VerifyCa | PgSslMode::VerifyFull => mode,
        _ => return Ok(address),
    };
    roots.metadata().map_err(|error| anyhow!("sslrootcert {}: {error}", roots.display()))?;
    // sqlx adds the system's roots to the file's, so from here on the file stands for those too.
    LazyLock::force(&web::SYSTEM_ROOTS);
    // SAFETY: no other thread exists yet.
    unsafe {
        env::set_var("SSL_CERT_FILE", &roots);
        env::remove_var("SSL_CERT_DIR");
    }
    Ok(address.ssl_root_cert(roots).ssl_mode(mode))
}
