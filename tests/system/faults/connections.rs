//! Production connections: TLS, SASL and PgBouncer, with no secret in any log.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use nix::sys::signal::Signal;
use openssl::ssl::{SslAcceptor, SslMethod};
use picket_platform::Settings;
use picket_platform::db::{Db, Route};
use tokio::process::{Child, Command};
use url::Url;

use super::certificates::Identity;
use super::connect;
use super::statements::check_routine;
use super::workload::Workload;
use crate::support::*;

/// Turns TLS on in the stack's PostgreSQL, with a certificate for `localhost`.
async fn secure_postgres(stack: &TestStack, authority: &Identity) {
    let data = stack.dir().join("postgres/data");
    authority.issue("localhost").write(&data, "server");
    authority.write(&data, "root");
    let sql = stack.sql().await;
    for statement in
        ["ALTER SYSTEM SET ssl = on", "ALTER SYSTEM SET ssl_ca_file = 'root.crt'", "SELECT pg_reload_conf()"]
    {
        sql.batch_execute(statement).await.unwrap();
    }
    let is_on = "SELECT count(*) FROM pg_settings WHERE name = 'ssl' AND setting = 'on'";
    eventually("TLS is on", async || stack.count(is_on).await == 1).await;
}

/// Connects with Picket and with libpq itself, and asserts that both come to `expected`.
async fn assert_as_libpq(stack: &TestStack, host: &str, options: &str, expected: &str) {
    const HOW: &str = "SELECT CASE WHEN ssl THEN 'encrypted' || coalesce(' as ' || client_dn, '') ELSE 'plain' END
                       FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let url = format!("{}?{options}", stack.database_url().replace("127.0.0.1", host));
    let picket = async { Db::connect(&Settings::new(url.clone()), "test")?.one::<String>(HOW, &[]).await };
    assert_eq!(picket.await.unwrap_or("refused".into()), expected, "Picket with {host}?{options}");
    let psql = Command::new("psql").args(["-XAtc", HOW, &url]).output().await.unwrap();
    let libpq = if psql.status.success() { String::from_utf8(psql.stdout).unwrap() } else { "refused".into() };
    assert_eq!(libpq.trim(), expected, "libpq with {host}?{options}");
}

#[tokio::test]
async fn sslmode_and_certificates_mean_what_they_mean_in_libpq() {
    let stack = TestStack::bare().await;
    let authority = Identity::authority("right");
    let [right, _] = authority.write(stack.dir(), "right");
    let [wrong, _] = Identity::authority("wrong").write(stack.dir(), "wrong");
    let [certificate, key] = authority.issue("client").write(stack.dir(), "client");
    for (options, expected) in [
        ("sslmode=prefer", "plain"),
        ("sslmode=require", "refused"),
        (&format!("sslmode=verify-ca&sslrootcert={right}"), "refused"),
        (&format!("sslmode=verify-full&sslrootcert={right}"), "refused"),
    ] {
        assert_as_libpq(&stack, "localhost", options, expected).await;
    }

    secure_postgres(&stack, &authority).await;
    for (host, options, expected) in [
        ("localhost", "", "encrypted"),
        ("localhost", "sslmode=disable", "plain"),
        ("localhost", "sslmode=verify_full", "refused"),
        ("127.0.0.1", "sslmode=require", "encrypted"),
        ("127.0.0.1", &format!("sslmode=require&sslrootcert={right}"), "encrypted"),
        ("localhost", &format!("sslmode=require&sslrootcert={wrong}"), "refused"),
        ("localhost", "sslmode=verify-ca", "refused"),
        ("127.0.0.1", &format!("sslmode=verify-ca&sslrootcert={right}"), "encrypted"),
        ("localhost", &format!("sslmode=verify-ca&sslrootcert={wrong}"), "refused"),
        ("localhost", &format!("sslmode=verify-full&sslrootcert={right}"), "encrypted"),
        ("127.0.0.1", &format!("sslmode=verify-full&sslrootcert={right}"), "refused"),
        ("localhost", &format!("sslmode=verify-full&sslrootcert={wrong}"), "refused"),
        ("localhost", "sslmode=verify-full&sslrootcert=system", "refused"),
        ("localhost", "sslmode=verify-full&sslrootcert=/missing", "refused"),
        ("localhost", &format!("sslmode=require&sslcert={certificate}&sslkey={key}"), "encrypted as /CN=client"),
        ("localhost", &format!("sslmode=require&sslcert={certificate}"), "refused"),
    ] {
        assert_as_libpq(&stack, host, options, expected).await;
    }
    check_routine(&connect(&format!("{}?sslmode=require", stack.database_url())), Route::Direct).await;
}

/// As a managed server does to its old primary: open sessions stay, and can only read.
async fn demote(stack: &TestStack) {
    let sql = stack.sql().await;
    for statement in ["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"] {
        sql.batch_execute(statement).await.unwrap();
    }
    let is_on = "SELECT count(*) FROM pg_settings WHERE name = 'transaction_read_only' AND setting = 'on'";
    eventually("it is read-only", async || stack.count(is_on).await == 1).await;
}

#[tokio::test]
async fn after_a_failover_writers_and_readers_move_to_the_server_that_takes_writes() {
    const PORT: &str = "SELECT inet_server_port()";
    const WRITE: &str = "UPDATE qd_installation SET id = id RETURNING inet_server_port()";
    let (old, new) = (TestStack::bare().await, TestStack::bare().await);
    let [old_port, new_port] = [&old, &new].map(|stack| Url::parse(stack.database_url()).unwrap().port().unwrap());
    let url = old.database_url().replace(&format!(":{old_port}/"), &format!(":{old_port},127.0.0.1:{new_port}/"));
    let [writer, reader] = ["?target_session_attrs=primary", ""].map(|options| connect(&format!("{url}{options}")));
    for db in [&writer, &reader] {
        for mut session in futures::future::try_join_all((0..4).map(|_| db.session())).await.unwrap() {
            assert_eq!(session.one::<i32>(PORT, &[]).await.unwrap(), i32::from(old_port));
        }
    }

    demote(&old).await;
    let write = async || writer.begin().await?.one::<i32>(WRITE, &[]).await;
    // One failure is enough, however many connections the pool had.
    let moved = match write().await {
        Ok(port) => port,
        Err(_) => write().await.unwrap(),
    };
    assert_eq!(moved, i32::from(new_port));
    eventually("reads move too", async || reader.one::<i32>(PORT, &[]).await.unwrap() == moved).await;
}

#[tokio::test]
async fn a_user_needs_no_right_but_to_own_the_database() {
    let stack = TestStack::bare().await;
    let sql = stack.sql().await;
    for statement in ["CREATE USER plain PASSWORD 'plain'", "CREATE DATABASE own", "GRANT ALL ON DATABASE own TO plain"]
    {
        sql.batch_execute(statement).await.unwrap();
    }
    let port = Url::parse(stack.database_url()).unwrap().port().unwrap();
    let env = [("DATABASE_URL".into(), format!("postgres://plain:plain@127.0.0.1:{port}/own"))].into();
    let refusal = picket_with(&env, &["migrate"]).await.failure();
    assert!(refusal.contains("permission denied for schema public"), "{refusal}");
    sql.batch_execute("ALTER DATABASE own OWNER TO plain").await.unwrap();
    assert_eq!(picket_with(&env, &["migrate", "--json"]).await.json()["applied"], picket_platform::schema::VERSION);
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
    command
}

/// Starts a server, as the owner of `folder`, that ends with the test.
async fn serve(program: &str, folder: &Path, configuration: &str, port: u16) -> Child {
    use std::os::unix::fs::MetadataExt;
    let file = folder.join(program).with_extension("conf");
    std::fs::write(&file, configuration).unwrap();
    let mut command = self::program(program);
    command.uid(folder.metadata().unwrap().uid());
    picket_stack::die_with_this_thread(command.as_std_mut(), Signal::SIGKILL);
    let log = std::fs::File::create(file.with_extension("log")).unwrap();
    command.arg(&file).current_dir(folder).stdout(log.try_clone().unwrap()).stderr(log);
    let mut server = command.kill_on_drop(true).spawn().unwrap();
    eventually(program, async || {
        assert_eq!(server.try_wait().unwrap(), None, "{:?}", std::fs::read_to_string(file.with_extension("log")));
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    })
    .await;
    server
}

/// PgBouncer refuses to run as root.
fn servers_folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    if nix::unistd::geteuid().is_root() {
        let nobody = nix::unistd::User::from_name("nobody").unwrap().unwrap();
        nix::unistd::chown(folder.path(), Some(nobody.uid), None).unwrap();
    }
    folder
}

/// Starts one in transaction mode before the stack's database, and returns its address.
async fn pgbouncer(stack: &TestStack, folder: &Path, settings: &str) -> (Child, Url) {
    let mut url = Url::parse(stack.database_url()).unwrap();
    std::fs::write(folder.join("users"), format!("\"picket\" \"{}\"\n", url.password().unwrap())).unwrap();
    // Round robin gives each transaction another server connection than the last.
    let (postgres, port) = (url.port().unwrap(), free_port());
    let configuration = format!(
        "[databases]\npostgres = host=127.0.0.1 port={postgres}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\npool_mode = transaction\nserver_round_robin = 1\n\
         auth_type = scram-sha-256\nauth_file = users\n{settings}"
    );
    url.set_port(Some(port)).unwrap();
    (serve("pgbouncer", folder, &configuration, port).await, url)
}

#[tokio::test]
async fn a_released_database_is_migrated_once_by_several_processes_through_pgbouncer() {
    let (stack, folder) = (crate::upgrade::restored("0.1.0").await, servers_folder());
    let (_server, url) = pgbouncer(&stack, folder.path(), "").await;
    let env = [("DATABASE_URL".into(), url.into())].into();
    let runs = futures::future::join_all((0..3).map(|_| picket_with(&env, &["migrate", "--json"]))).await;
    let mut applied: Vec<_> = runs.into_iter().map(|run| run.json()["applied"].as_i64().unwrap()).collect();
    applied.sort_unstable();
    assert_eq!(applied, [0, 0, i64::from(picket_platform::schema::VERSION) - 1]);
    assert!(stack.count("SELECT count(*) FROM qd_bases").await > 0);
}

#[tokio::test]
async fn statements_are_prepared_only_through_a_pgbouncer_that_keeps_them() {
    let stack = TestStack::bare().await;
    let printed = program("pgbouncer").arg("--version").output().await.unwrap().stdout;
    let numbers = String::from_utf8(printed).unwrap();
    let version: Vec<u32> = numbers.split(['.', ' ']).filter_map(|number| number.parse().ok()).take(2).collect();
    // An older one refuses the setting.
    let cases = match version >= vec![1, 21] {
        true => vec![
            ("max_prepared_statements = 0", Route::Pooler),
            ("max_prepared_statements = 2", Route::PreparingPooler),
        ],
        false => vec![("", Route::Pooler)],
    };
    for (setting, route) in cases {
        let folder = servers_folder();
        let (_server, url) = pgbouncer(&stack, folder.path(), setting).await;
        let db = connect(url.as_str());
        // So that there are several server connections to go round.
        drop(futures::future::try_join_all((0..3).map(|_| db.begin())).await.unwrap());
        check_routine(&db, route).await;
    }
}

#[tokio::test]
async fn everything_works_through_pgbouncer_and_tls_and_no_secret_is_logged() {
    const REDIS_PASSWORD: &str = "redis-secret-4711";
    let folder = servers_folder();
    let authority = Identity::authority("root");
    let [root, _] = authority.write(folder.path(), "root");
    authority.issue("localhost").write(folder.path(), "server");
    let mut servers = Vec::new();

    let run = Workload::start(async {
        let stack = TestStack::with(|options| Options { migrate: false, ..options.no_roles() }).await;
        let tls = "client_tls_sslmode = require\nclient_tls_cert_file = server.crt\nclient_tls_key_file = server.key\n";
        let (server, mut url) = pgbouncer(&stack, folder.path(), tls).await;
        servers.push(server);
        url.set_host(Some("localhost")).unwrap();
        url.set_query(Some(&format!("sslmode=verify-full&sslrootcert={root}")));

        let port = free_port();
        let redis = format!(
            "bind 127.0.0.1\nport 0\ntls-port {port}\ntls-cert-file server.crt\ntls-key-file server.key\n\
             tls-auth-clients no\nrequirepass {REDIS_PASSWORD}\nsave \"\"\nunixsocket redis.sock\n"
        );
        servers.push(serve("redis-server", folder.path(), &redis, port).await);

        let env = [
            ("DATABASE_URL", url.into()),
            ("REDIS_URL", format!("rediss://:{REDIS_PASSWORD}@localhost:{port}")),
            ("SSL_CERT_FILE", root.clone()),
            ("PICKET_LOG", "trace".into()),
            // So that a busy machine causes no retry.
            ("PICKET_LEASE_MS", "60000".into()),
            ("PICKET_DATABASE_TIMEOUT_MS", "60000".into()),
        ];
        let env: picket_stack::Environment = env.map(|(name, value)| (name.into(), value)).into();
        picket_with(&env, &["migrate"]).await.success();
        let roles = [RoleKind::Dispatcher, RoleKind::worker(), RoleKind::OrderGateway, RoleKind::Ledger, RoleKind::Api];
        let launches = roles.map(|role| stack.add(Launch { env: env.clone(), ..role.into() }));
        futures::future::try_join_all(launches).await.unwrap();
        stack
    })
    .await;
    let account = run.json(&["account", "create", "trader"]).await;
    let trader_token = account["token"].as_str().unwrap();
    let trader = picket_client::Client::new(run.url(), Some(trader_token.into())).unwrap();
    trader.get::<serde_json::Value>(&["account", "pnl"]).await.unwrap();
    run.step_by_step(5).await;
    run.process("worker-1").restart().await.unwrap();
    run.finish().await;
    let redis = format!("redis+unix://{}/redis.sock?pass={REDIS_PASSWORD}", folder.path().display());
    let mut redis = redis::Client::open(redis).unwrap().get_connection().unwrap();
    eventually("the leaderboard is in Redis", async || redis::cmd("DBSIZE").query::<u64>(&mut redis).unwrap() > 0)
        .await;
    assert_eq!(run.metric("picket_retries_total", &[]).await, 0.0, "a statement failed behind PgBouncer");

    // Failures are where secrets usually get out.
    servers.clear();
    let failing = async |task| run.metric("picket_task_failing", &[("task", task)]).await > 0.0;
    eventually("the roles report the loss", async || failing("leaderboard").await && failing("heartbeat").await).await;
    let url = Url::parse(run.database_url()).unwrap();
    for role in run.roles() {
        let log = role.log();
        for secret in [url.password().unwrap(), REDIS_PASSWORD, run.token(), trader_token] {
            assert!(!log.contains(secret), "{} logged a secret", role.name());
        }
    }
}

#[tokio::test]
async fn a_mistyped_setting_is_named_and_its_secret_is_not() {
    const URL: &str = "postgres://picket:hunter2@127.0.0.1:1/none";
    for (variable, value) in [
        ("DATABASE_URL", "picket:hunter2@127.0.0.1:1/none"),
        ("DATABASE_URL", "postgres://picket:hunter2@127.0.0.1:port/none"),
        ("DATABASE_URL", "postgres://picket:a@b?hunter2=c@127.0.0.1:1/none"),
        ("DATABASE_URL", "postgres://picket:hunter2@127.0.0.1:1/none?target_session_attrs=standby"),
        ("KAFKA_SASL_PASWORD", "hunter2"),
        ("KAFKA_SECURITY_PROTOCOL", "hunter2"),
    ] {
        let env = [("DATABASE_URL", URL), ("KAFKA_BOOTSTRAP_SERVERS", "127.0.0.1:1"), (variable, value)];
        let env = env.map(|(name, value)| (name.into(), value.into())).into();
        let message = picket_with(&env, &["dispatcher"]).await.failure();
        assert!(message.contains(variable) && !message.contains("hunter2"), "{value}: {message}");
    }
}

/// Speaks Kafka as far as the first SASL message, which it refuses and returns.
fn refuse_login(mut stream: impl Read + Write) -> io::Result<Vec<u8>> {
    loop {
        let mut length = [0; 4];
        stream.read_exact(&mut length)?;
        let mut request = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut request)?;
        let (key, correlation) = (request[1], &request[4..8]);
        let body: &[u8] = match key {
            // ApiVersions: SaslHandshake up to version 1, and SaslAuthenticate at 0.
            18 => b"\0\0\x03\0\x11\0\0\0\x01\0\0\x24\0\0\0\0\0\0\0\0\0\0",
            // SaslHandshake: no error.
            17 => b"\0\0\0\0\0\0",
            // SaslAuthenticate: SASL_AUTHENTICATION_FAILED.
            _ => b"\0\x3a\0\x0cunknown user\0\0\0\0",
        };
        stream.write_all(&[&(body.len() as u32 + 4).to_be_bytes(), correlation, body].concat())?;
        if key == 36 {
            return Ok(request);
        }
    }
}

#[tokio::test]
async fn kafka_settings_turn_on_tls_and_sasl_and_a_refusal_is_explained() {
    const PASSWORD: &str = "kafka-secret-4711";
    let stack = TestStack::bare().await;
    let authority = Identity::authority("right");
    let [right, _] = authority.write(stack.dir(), "right");
    let [wrong, _] = Identity::authority("wrong").write(stack.dir(), "wrong");
    let server = authority.issue("localhost");
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate(&server.certificate).unwrap();
    acceptor.set_private_key(&server.key).unwrap();
    let (acceptor, listener) = (acceptor.build(), TcpListener::bind("127.0.0.1:0").unwrap());
    let broker = format!("localhost:{}", listener.local_addr().unwrap().port());
    let (sender, logins) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let secured = listener.incoming().filter_map(|stream| acceptor.accept(stream.ok()?).ok());
        secured.filter_map(|stream| refuse_login(stream).ok()).try_for_each(|login| sender.send(login))
    });

    for (root, mechanism, cause, login) in [
        (&wrong, "PLAIN", "certificate verify failed", None),
        (&right, "PLAIN", "unknown user", Some(format!("\0alice\0{PASSWORD}"))),
        (&right, "SCRAM-SHA-512", "unknown user", Some("n=alice,r=".into())),
    ] {
        let launch = Launch::from(RoleKind::Dispatcher)
            .env("KAFKA_BOOTSTRAP_SERVERS", &broker)
            .env("KAFKA_SECURITY_PROTOCOL", "sasl_ssl")
            .env("KAFKA_SSL_CA_LOCATION", root)
            .env("KAFKA_SASL_MECHANISM", mechanism)
            .env("KAFKA_SASL_USERNAME", "alice")
            .env("KAFKA_SASL_PASSWORD", PASSWORD);
        let process = stack.spawn(launch).unwrap();
        eventually(cause, async || process.log().contains(cause)).await;
        assert!(!process.is_ready().await && !process.log().contains(PASSWORD));
        process.kill().await;
        let seen: Vec<_> = logins.try_iter().map(|login| String::from_utf8_lossy(&login).into_owned()).collect();
        assert!(login.map_or(seen.is_empty(), |login| seen.iter().any(|seen| seen.contains(&login))), "{seen:?}");
    }
}
