//! `DATABASE_URL`, with libpq's meaning of `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use openssl::ssl::{SslConnector, SslFiletype, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
/// The driver knows only some of these or of their values, so they are taken out and applied here.
const OWN_KEYS: [&str; 5] = ["sslmode", "sslrootcert", "sslcert", "sslkey", "target_session_attrs"];

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::Setting(format!("DATABASE_URL: {why}"))
}

pub(super) fn parse(url: &str, role: &str) -> Result<(Config, MakeTlsConnector)> {
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        return Err(invalid("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE"));
    }
    // The driver would take the rest of such a password for a host or an option, and quote it in its error.
    if url.matches('@').count() > 1 {
        return Err(invalid("write an `@` in a name or password as %40"));
    }
    let host_at = url.find('@').unwrap_or(0);
    let (base, query) =
        url[host_at..].find('?').map_or((url, ""), |at| (&url[..host_at + at], &url[host_at + at + 1..]));
    let is_own = |pair: &&str| pair.split_once('=').is_some_and(|(key, _)| OWN_KEYS.contains(&key));
    let (own, others): (Vec<_>, Vec<_>) = query.split('&').partition(is_own);
    let own: BTreeMap<_, _> =
        url::form_urlencoded::parse(own.join("&").replace('+', "%2B").as_bytes()).into_owned().collect();

    let mut config: Config =
        format!("{base}?{}", others.join("&")).parse().map_err(|error| invalid(Error::Database(error)))?;
    config.application_name(format!("picket {role}")).keepalives_idle(KEEPALIVE_IDLE);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if own.get("target_session_attrs").is_some_and(|wanted| !matches!(&**wanted, "any" | "primary" | "read-write")) {
        return Err(invalid("every role writes, so target_session_attrs must be read-write, or left out"));
    }
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    let connector = secure(&mut config, &own)?;
    Ok((config, connector))
}

fn secure(config: &mut Config, options: &BTreeMap<String, String>) -> Result<MakeTlsConnector> {
    let option = |key: &str| {
        options
            .get(key)
            .cloned()
            .or_else(|| std::env::var(format!("PG{}", key.to_uppercase())).ok())
            .filter(|value| !value.is_empty())
    };
    let file = |key: &str, default: &str| {
        let default = || Some(std::env::home_dir()?.join(".postgresql").join(default)).filter(|path| path.exists());
        option(key).map(PathBuf::from).or_else(default)
    };
    let root = file("sslrootcert", "root.crt");
    let system_roots = root.as_ref().is_some_and(|root| root.as_os_str() == "system");
    let mode = option("sslmode").unwrap_or_else(|| if system_roots { "verify-full" } else { "prefer" }.into());
    config.ssl_mode(match mode.as_str() {
        _ if system_roots && mode != "verify-full" => {
            return Err(invalid("sslrootcert=system needs sslmode=verify-full"));
        }
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" => SslMode::Require,
        "verify-ca" | "verify-full" if root.is_some() => SslMode::Require,
        "verify-ca" | "verify-full" => {
            return Err(invalid(format!("sslmode={mode} needs sslrootcert, a file or `system`")));
        }
        _ => return Err(invalid("sslmode must be disable, allow, prefer, require, verify-ca or verify-full")),
    });

    let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(invalid)?;
    let unreadable = |key: &'static str| move |error| invalid(format!("cannot use {key}: {error}"));
    // Where plain text would do, a certificate proves nothing.
    match root.filter(|_| config.get_ssl_mode() == SslMode::Require) {
        None => builder.set_verify(SslVerifyMode::NONE),
        Some(_) if system_roots => {}
        Some(root) => {
            builder.set_cert_store(X509StoreBuilder::new().map_err(invalid)?.build());
            builder.set_ca_file(root).map_err(unreadable("sslrootcert"))?;
        }
    }
    if let Some(certificate) = file("sslcert", "postgresql.crt") {
        let key = file("sslkey", "postgresql.key").ok_or_else(|| invalid("sslcert needs sslkey"))?;
        builder.set_certificate_chain_file(certificate).map_err(unreadable("sslcert"))?;
        builder.set_private_key_file(key, SslFiletype::PEM).map_err(unreadable("sslkey"))?;
    }
    postgres_openssl::set_postgresql_alpn(&mut builder).map_err(invalid)?;
    let mut connector = MakeTlsConnector::new(builder.build());
    connector.set_callback(move |connection, _| {
        connection.set_verify_hostname(mode == "verify-full");
        Ok(())
    });
    Ok(connector)
}
