//! What only PostgreSQL has: leases, broadcasts, TLS, and migrations that race.

use std::process::Command;
use std::time::Duration;

use bowline_core::store::{Cluster, DocumentId, DocumentKind, Holder, Store, StoreError};
use bowline_store::{PostgresOptions, PostgresStore};
use bowline_testkit::Postgres;

use crate::support::{Database, add, assert_log, entries, open};

const END_LEASES: &str = "UPDATE bowline_leases SET expires_at = now()";

#[tokio::test]
async fn nodes_that_start_together_migrate_once() {
    let Some(database) = Database::shared() else { return };
    let opening: tokio::task::JoinSet<_> = (0..8).map(|_| open(database.url())).collect();
    for store in opening.join_all().await {
        add(&store.unwrap(), 1).await;
    }
    assert_eq!(
        database.sql("SELECT version, (SELECT count(*) FROM bowline_sessions) FROM bowline_format"),
        "2|8"
    );
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched_and_ends_a_running_lease() {
    let Some(database) = Database::shared() else { return };
    let options = PostgresOptions { lease_time: Duration::from_secs(10), ..Default::default() };
    let store = PostgresStore::open(&database.url().parse().unwrap(), options).await.unwrap();
    let (id, unlocked) = (add(&store, 1).await, add(&store, 1).await);
    let writer = store.lock(&id).await.unwrap();
    database.sql("UPDATE bowline_format SET version = 999");
    writer.lost().cancelled().await;

    let versions = "SELECT xmin FROM bowline_format UNION ALL SELECT xmin FROM bowline_sessions
                    UNION ALL SELECT xmin FROM bowline_leases";
    let before = database.sql(versions);
    assert!(matches!(open(database.url()).await, Err(StoreError::TooNew { found: 999, supported: 2, .. })));
    assert!(matches!(store.lock(&unlocked).await, Err(StoreError::TooNew { .. })));
    assert_eq!(database.sql(versions), before);
}

#[tokio::test]
async fn a_writer_that_has_not_noticed_the_end_of_its_lease_cannot_write() {
    for is_taken_over in [false, true] {
        let Some((database, old, new)) = crate::support::postgres_pair().await else { return };
        let (logged, queued) = (add(&old, 1).await, add(&old, 1).await);
        let (mut stale, also_stale) = (old.lock(&logged).await.unwrap(), old.lock(&queued).await.unwrap());
        database.sql(END_LEASES);
        let mut successors = Vec::new();
        for id in [&logged, &queued].into_iter().filter(|_| is_taken_over) {
            successors.push(new.lock(id).await.unwrap());
        }

        assert!(!stale.lost().is_cancelled());
        assert!(matches!(stale.append(&entries(2..=2)).await, Err(StoreError::LeaseLost(_))));
        let document = DocumentId { kind: DocumentKind::Queue, session: &queued, key: "turn" };
        assert!(matches!(old.write_raw_document(document, Some("{}")).await, Err(StoreError::LeaseLost(_))));
        assert!(stale.lost().is_cancelled() && also_stale.lost().is_cancelled());
        stale.release().await;
        assert_eq!(new.is_locked(&logged).await.unwrap(), is_taken_over);
        assert_log(&new, &logged, 1).await;
        assert_eq!(new.raw_documents(DocumentKind::Queue, None).await.unwrap(), []);
    }
}

#[tokio::test]
async fn an_append_whose_answer_was_lost_is_stored_once() {
    let Some((_database, store, other)) = crate::support::postgres_pair().await else { return };
    let id = add(&store, 1).await;
    let mut writer = store.lock(&id).await.unwrap();
    for _ in 0..2 {
        writer.append(&entries(2..=3)).await.unwrap();
    }
    assert_log(&other, &id, 3).await;
}

#[tokio::test]
async fn a_writer_rides_out_a_restart_that_is_shorter_than_its_lease() {
    let Some(database) = Database::alone() else { return };
    let store = open(database.url()).await.unwrap();
    let id = add(&store, 1).await;
    let mut writer = store.lock(&id).await.unwrap();
    database.server.crash().unwrap();
    let error = store.find(&id).await.unwrap_err().to_string();
    assert!(error.contains("postgres://127.0.0.1") && !error.contains("password"), "{error}");
    let (server, added) = (database.server.clone(), entries(2..=2));
    let (appended, _) =
        tokio::join!(writer.append(&added), tokio::task::spawn_blocking(move || server.resume()));
    appended.unwrap();
    assert_log(&store, &id, 2).await;
}

#[tokio::test]
async fn broadcasts_of_any_size_arrive_whole_and_only_nodes_count_as_such() {
    let Some((database, node, loner)) = crate::support::postgres_pair().await else { return };
    let mut heard = node.join().await.unwrap();
    for message in ["{}".to_owned(), "é".repeat(500_000), "{}".to_owned()] {
        loner.broadcast(&message).await.unwrap();
        assert!(heard.recv().await.unwrap() == message);
    }
    let ids = [add(&node, 0).await, add(&node, 0).await];
    let _writers = (node.lock(&ids[0]).await.unwrap(), loner.lock(&ids[1]).await.unwrap());
    assert_eq!(loner.holder(&ids[0]).await.unwrap(), Holder::Node);
    assert_eq!(node.holder(&ids[1]).await.unwrap(), Holder::Standalone);
    node.write_raw_document(
        DocumentId { kind: DocumentKind::Queue, session: &ids[0], key: "turn" },
        Some("{}"),
    )
    .await
    .unwrap();
    assert_eq!(loner.orphans().await.unwrap(), [""; 0]);
    database.sql(END_LEASES);
    assert_eq!(loner.orphans().await.unwrap(), ids[..1]);
}

#[tokio::test]
async fn tls_checks_what_sslmode_asks_for() {
    let Some(database) = Database::alone() else { return };
    let refusal = async |query: &str, host: &str| {
        let url = format!("{}?{query}", database.url().replace("127.0.0.1", host));
        open(url).await.err().map(|error| error.to_string())
    };
    assert!(refusal("sslmode=require", "127.0.0.1").await.unwrap().contains("does not support TLS"));

    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -keyout key -out cert \
                   -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
    if Command::new("openssl").args(request.split_whitespace()).current_dir(&folder).output().is_err() {
        return bowline_testkit::skip("openssl");
    }
    for (made, name) in [("key", "data/server.key"), ("cert", "data/server.crt")] {
        database.server.write(name, std::fs::read(folder.path().join(made)).unwrap()).unwrap();
    }
    database.sql("ALTER SYSTEM SET ssl = on");
    database.server.write("data/pg_hba.conf", "hostssl all all 127.0.0.1/32 scram-sha-256").unwrap();
    database.server.crash().and_then(|()| database.server.resume()).unwrap();

    let root = format!("sslrootcert={}", folder.path().join("cert").display());
    for (query, host, cause) in [
        (format!("sslmode=verify-full&{root}"), "localhost", None),
        (format!("sslmode=verify-ca&{root}"), "127.0.0.1", None),
        ("sslmode=require".to_owned(), "127.0.0.1", None),
        (root.clone(), "127.0.0.1", Some("not valid for name")),
        ("sslmode=verify-ca".to_owned(), "localhost", Some("invalid peer certificate")),
        ("sslmode=disable".to_owned(), "localhost", Some("no encryption")),
        (format!("{root}.missing"), "localhost", Some("cert.missing")),
    ] {
        let found = refusal(&query, host).await;
        assert_eq!(found.is_some(), cause.is_some(), "{query}: {found:?}");
        assert!(found.iter().zip(cause).all(|(found, cause)| found.contains(cause)), "{query}: {found:?}");
    }
}

#[tokio::test]
async fn a_claim_that_fails_on_its_way_is_made_again() {
    let Some((database, store, other)) = crate::support::postgres_pair().await else { return };
    let id = add(&store, 0).await;
    database.sql(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF nextval('tries') = 1 THEN RAISE admin_shutdown; END IF; RETURN NEW; END $$;
         CREATE TRIGGER fail_once BEFORE UPDATE ON bowline_sessions FOR EACH ROW EXECUTE FUNCTION fail_once()",
    );
    store.lock(&id).await.unwrap().release().await;
    assert!(!other.is_locked(&id).await.unwrap());
}

#[tokio::test]
async fn a_lease_is_renewed_while_the_callers_threads_are_busy() {
    let Some(server) = Postgres::start().unwrap() else { return };
    let address = server.url(&server.database().unwrap()).parse().unwrap();
    let lease_time = Duration::from_secs(2);
    let store =
        PostgresStore::open(&address, PostgresOptions { lease_time, ..Default::default() }).await.unwrap();
    let mut writer = store.lock(&add(&store, 0).await).await.unwrap();
    std::thread::sleep(2 * lease_time);
    writer.append(&entries(1..=1)).await.unwrap();
}
