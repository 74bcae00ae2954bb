//! What every store must do. Each case gets two handles that were opened separately on one empty store.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bowline_core::Outcome;
use bowline_core::log::{Entry, Origin, Record};
use bowline_core::store::{
    ApiToken, DocumentId, DocumentKind, Page, Relation, Scope, SessionInfo, SessionQuery, Store, StoreError,
    TokenChange,
};
use serde_json::json;

use crate::support::{add, assert_log, entries, entry, list, named};

/// Makes a test of each case. `$open` gives something to keep alive, and the two handles,
/// or `None` to skip them.
macro_rules! store_suite {
    ($open:expr) => {
        store_suite!($open;
            a_session_is_found_by_id_and_by_name
            a_name_or_id_is_used_once
            names_and_ids_are_only_data
            the_latest_session_is_listed_first
            queries_select_by_folder_parent_state_and_time
            pages_give_each_session_once
            a_family_is_deleted_whole_or_not_at_all
            a_log_is_read_in_pages
            a_page_ends_with_the_entry_that_passes_its_size
            entries_come_back_exactly
            a_batch_that_does_not_continue_the_log_stores_nothing
            an_entry_that_could_not_be_read_back_is_not_stored
            an_unknown_session_is_not_found
            a_session_has_one_writer
            one_of_two_rivals_gets_the_lock
            probing_never_turns_a_writer_away
            deleting_needs_the_lock_and_spares_other_sessions
            sessions_are_written_side_by_side
            documents_keep_their_order_and_go_with_their_session
            nul_bytes_are_text_like_any_other
            each_token_has_its_own_names_and_pays_for_its_own_sessions
        );
    };
    ($open:expr; $($case:ident)+) => {$(
        #[tokio::test]
        async fn $case() {
            let Some((_keep, store, other)) = $open else { return };
            crate::suite::$case(&store, &other).await;
        }
    )+};
}

pub async fn a_session_is_found_by_id_and_by_name(store: &dyn Store, other: &dyn Store) {
    let session = SessionInfo::new(Some("Über".into()), OsStr::from_bytes(b"/not/utf8/\xff")).unwrap();
    store.create(&session, &entries(1..=2)).await.unwrap();
    assert_eq!(other.find(&session.id).await.unwrap().as_ref(), Some(&session));
    assert_eq!(other.find("Über").await.unwrap().as_ref(), Some(&session));
    assert_eq!(other.find("Übe").await.unwrap(), None);
}

pub async fn a_name_or_id_is_used_once(store: &dyn Store, other: &dyn Store) {
    let (first, second) = (named("taken"), named("taken"));
    let (a, b) = tokio::join!(store.create(&first, &[]), other.create(&second, &[]));
    assert!(a.is_ok() != b.is_ok());
    assert!(matches!(a.and(b), Err(StoreError::NameTaken(name)) if name == "taken"));

    let existing = store.find("taken").await.unwrap().unwrap();
    let mut id_is_a_name = named("free");
    id_is_a_name.id = "taken".into();
    for clash in [named(&existing.id), id_is_a_name, existing] {
        assert!(matches!(store.create(&clash, &[]).await, Err(StoreError::NameTaken(_))));
    }
    assert_eq!(list(store).await.len(), 1);
}

pub async fn names_and_ids_are_only_data(store: &dyn Store, other: &dyn Store) {
    for name in ["../up", "a/b", "it's; DROP TABLE sessions; --", "%", "_", "1", "01", "guard"] {
        assert_eq!(store.find(name).await.unwrap(), None);
        let mut session = named(name);
        session.id = format!("{name}{}", "/x".repeat(200));
        store.create(&session, &[]).await.unwrap();
        store.lock(&session.id).await.unwrap().append(&entries(1..=1)).await.unwrap();
        assert_eq!(other.find(name).await.unwrap().unwrap().id, session.id);
    }
}

pub async fn the_latest_session_is_listed_first(store: &dyn Store, other: &dyn Store) {
    let ids = [add(store, 2).await, add(store, 0).await, add(store, 1).await];
    for (id, seq) in ids.iter().zip([3, 1, 2]) {
        store.lock(id).await.unwrap().append(&entries(seq..=seq)).await.unwrap();
    }
    let listed = list(other).await;
    assert_eq!(listed.iter().map(|session| &session.id).collect::<Vec<_>>(), [&ids[0], &ids[2], &ids[1]]);
    assert_eq!(listed[0].updated_at, entry(3, "").at);
}

pub async fn queries_select_by_folder_parent_state_and_time(store: &dyn Store, other: &dyn Store) {
    let at = |name: &str, folder: &str| SessionInfo::new(Some(name.into()), folder).unwrap();
    let root = at("root", "/work/a");
    let mut child = root.child();
    child.name = Some("child".into());
    let mut grandchild = child.child();
    grandchild.name = Some("grandchild".into());
    let mut lookalike = at("lookalike", "/work/ab");
    lookalike.id = format!("{}-12345678", root.id);
    let below = at("below", "/work/a/b");
    for session in [&root, &child, &grandchild, &lookalike, &below] {
        store.create(session, &[]).await.unwrap();
    }
    let started = Record::TurnStarted {
        turn: "t".into(),
        origin: Origin::User,
        source: None,
        prompt: "Go".into(),
        dropped: false,
        standing: false,
        queued_at: None,
    };
    let started = Entry { record: started, ..entry(1, "") };
    let finished = Record::TurnFinished(Box::new(bowline_core::unstarted_report(&below.id, "t")));
    let finished = Entry { record: finished, ..entry(2, "") };
    store.lock(&root.id).await.unwrap().append(std::slice::from_ref(&started)).await.unwrap();
    store.lock(&below.id).await.unwrap().append(&[started, finished]).await.unwrap();

    let all = || SessionQuery::new(Scope::unrestricted());
    let boundary = Some(entry(2, "").at);
    for (query, expected) in [
        (SessionQuery { workspace: Some("/work/a/".into()), ..all() }, "child grandchild root"),
        (
            SessionQuery::new(Scope { root: Some("/work/a".into()), owner: None }),
            "below child grandchild root",
        ),
        (SessionQuery { relation: Relation::TopLevel, ..all() }, "below lookalike root"),
        (SessionQuery { relation: Relation::ChildOf(root.id.clone()), ..all() }, "child"),
        (SessionQuery { relation: Relation::FamilyOf(root.id.clone()), ..all() }, "child grandchild root"),
        (SessionQuery { has_open_turn: Some(true), ..all() }, "root"),
        (SessionQuery { last_outcome: Some(Outcome::Aborted), ..all() }, "below"),
        (SessionQuery { last_outcome: Some(Outcome::Completed), ..all() }, ""),
        (SessionQuery { updated_since: boundary, last_outcome: Some(Outcome::Aborted), ..all() }, "below"),
        (SessionQuery { updated_before: boundary, last_outcome: Some(Outcome::Aborted), ..all() }, ""),
    ] {
        let page = other.sessions(&query, Page::first(9)).await.unwrap();
        let mut names: Vec<_> = page.sessions.iter().map(SessionInfo::label).collect();
        names.sort_unstable();
        assert_eq!(names.join(" "), expected, "{query:?}");
        assert_eq!(other.count_sessions(&query).await.unwrap(), names.len());
    }
}

pub async fn pages_give_each_session_once(store: &dyn Store, other: &dyn Store) {
    // All of these are updated at the same instant.
    for _ in 0..7 {
        let id = add(store, 0).await;
        store.lock(&id).await.unwrap().append(&entries(1..=1)).await.unwrap();
    }
    let all = list(store).await;
    let query = SessionQuery::new(Scope::unrestricted());
    let first = other.sessions(&query, Page::first(3)).await.unwrap();
    store.delete(&all[2].id).await.unwrap();
    let rest = other.sessions(&query, Page { after: first.next, ..Page::first(4) }).await.unwrap();
    assert_eq!(rest.next, None);
    assert_eq!([first.sessions, rest.sessions].concat(), all);
    let skipped = other.sessions(&query, Page { offset: 5, ..Page::first(3) }).await.unwrap();
    assert_eq!(skipped.sessions, all[6..]);
}

pub async fn a_family_is_deleted_whole_or_not_at_all(store: &dyn Store, other: &dyn Store) {
    let root = named("root");
    let child = root.child();
    let sibling = root.child();
    let grandchild = child.child();
    for session in [&root, &child, &sibling, &grandchild] {
        store.create(session, &[]).await.unwrap();
    }
    let writer = store.lock(&grandchild.id).await.unwrap();
    assert!(matches!(other.delete(&root.id).await, Err(StoreError::Busy(_))));
    assert_eq!(list(store).await.len(), 4);
    writer.release().await;
    other.delete(&child.id).await.unwrap();
    assert_eq!(list(store).await, [sibling, root.clone()]);
    other.delete(&root.id).await.unwrap();
    assert_eq!(list(store).await, []);
}

pub async fn a_page_ends_with_the_entry_that_passes_its_size(store: &dyn Store, _: &dyn Store) {
    let id = add(store, 5).await;
    let size = json!(entries(1..=1)[0].record).to_string().len();
    for (max_bytes, last, is_full) in [(0, 2, true), (size, 3, true), (9 * size, 5, false)] {
        let page = store.read_page(&id, 1, 9, max_bytes).await.unwrap();
        assert_eq!((page.entries, page.is_full), (entries(2..=last), is_full));
    }
}

pub async fn a_log_is_read_in_pages(store: &dyn Store, other: &dyn Store) {
    let id = add(store, 5).await;
    assert_eq!([other.head(&id).await.unwrap(), other.head(&add(store, 0).await).await.unwrap()], [5, 0]);
    assert_eq!(other.read(&id, 1, 2).await.unwrap(), entries(2..=3));
    assert_eq!(other.read(&id, 3, usize::MAX).await.unwrap(), entries(4..=5));
    for (after, limit) in [(0, 0), (5, 9), (u64::MAX, usize::MAX)] {
        assert_eq!(other.read(&id, after, limit).await.unwrap(), []);
    }
}

pub async fn entries_come_back_exactly(store: &dyn Store, other: &dyn Store) {
    let spend = |n: u64| {
        let cost_usd = Some(n as f64 * 0.000_003 / 7.0);
        Entry {
            record: Record::Spend { model: "m".into(), usage: Default::default(), cost_usd },
            ..entry(n, "")
        }
    };
    let mut log = vec![entry(1, "a\0b\r\n\u{feff}🌍\\u0000"), entry(2, ""), entry(3, &"é".repeat(1 << 20))];
    log.extend((4..100).map(spend));
    let id = add(store, 0).await;
    store.lock(&id).await.unwrap().append(&log).await.unwrap();
    assert!(other.read(&id, 0, 999).await.unwrap() == log);
}

pub async fn a_batch_that_does_not_continue_the_log_stores_nothing(store: &dyn Store, other: &dyn Store) {
    let id = add(store, 1).await;
    let (mut writer, before) = (store.lock(&id).await.unwrap(), list(other).await);
    for numbers in [[1, 2], [3, 4], [2, 4], [2, 2]] {
        writer.append(&numbers.map(|seq| entry(seq, "wrong"))).await.unwrap_err();
    }
    store.create(&named("late"), &entries(2..=3)).await.unwrap_err();
    writer.append(&[]).await.unwrap();
    assert_eq!(list(other).await, before);
    writer.append(&entries(2..=3)).await.unwrap();
    assert_log(other, &id, 3).await;
}

pub async fn an_entry_that_could_not_be_read_back_is_not_stored(store: &dyn Store, other: &dyn Store) {
    let parameters = (0..200).fold(json!({}), |inner, _| json!({"items": inner}));
    let tools = vec![bowline_core::ToolSpec { name: "deep".into(), description: String::new(), parameters }];
    let deep = Entry { record: Record::Setup { system: String::new(), tools }, ..entry(2, "") };
    let id = add(store, 1).await;
    let outcome = store.lock(&id).await.unwrap().append(&[deep]).await;
    assert!(matches!(outcome, Err(StoreError::BadEntry { seq: 2, .. })));
    assert_log(other, &id, 1).await;
}

pub async fn an_unknown_session_is_not_found(store: &dyn Store, _: &dyn Store) {
    for outcome in [
        store.read("x", 0, 1).await.map(drop),
        store.head("x").await.map(drop),
        store.lock("x").await.map(drop),
        store.delete("x").await,
    ] {
        assert!(matches!(outcome, Err(StoreError::NotFound(id)) if id == "x"));
    }
    assert!(!store.is_locked("x").await.unwrap());
}

pub async fn a_session_has_one_writer(store: &dyn Store, other: &dyn Store) {
    let (id, unrelated) = (add(store, 1).await, add(store, 0).await);
    let writer = store.lock(&id).await.unwrap();
    for handle in [store, other] {
        assert!(handle.is_locked(&id).await.unwrap());
        assert!(matches!(handle.lock(&id).await, Err(StoreError::Busy(_))));
        assert_log(handle, &id, 1).await;
        handle.lock(&unrelated).await.unwrap().release().await;
    }
    writer.release().await;
    assert!(!other.is_locked(&id).await.unwrap());
    other.lock(&id).await.unwrap();
}

pub async fn one_of_two_rivals_gets_the_lock(store: &dyn Store, other: &dyn Store) {
    for _ in 0..20 {
        let id = add(store, 0).await;
        let (a, b) = tokio::join!(store.lock(&id), other.lock(&id));
        assert!(a.is_ok() != b.is_ok());
        a.or(b).unwrap().release().await;
        let (writer, deleted) = tokio::join!(store.lock(&id), other.delete(&id));
        assert!(writer.is_ok() != deleted.is_ok());
    }
}

pub async fn probing_never_turns_a_writer_away(store: &dyn Store, other: &dyn Store) {
    let (id, done) = (add(store, 0).await, Cell::new(false));
    let probe = async || {
        while !done.get() {
            other.is_locked(&id).await.unwrap();
        }
    };
    let write = async {
        for _ in 0..500 {
            store.lock(&id).await.unwrap();
        }
        done.set(true);
    };
    tokio::join!(write, probe(), probe());
}

pub async fn deleting_needs_the_lock_and_spares_other_sessions(store: &dyn Store, other: &dyn Store) {
    let (kept, session) = (add(store, 2).await, named("draft"));
    store.create(&session, &entries(1..=3)).await.unwrap();
    let writer = store.lock(&session.id).await.unwrap();
    assert!(matches!(other.delete(&session.id).await, Err(StoreError::Busy(_))));
    assert_log(other, &session.id, 3).await;
    writer.release().await;
    other.delete(&session.id).await.unwrap();

    let successor = named("draft");
    store.create(&successor, &[]).await.unwrap();
    assert_log(store, &successor.id, 0).await;
    assert_log(store, &kept, 2).await;
    assert_eq!(store.find(&session.id).await.unwrap(), None);
}

pub async fn sessions_are_written_side_by_side(store: &dyn Store, other: &dyn Store) {
    let write = async |store: &dyn Store| {
        let id = add(store, 0).await;
        let mut writer = store.lock(&id).await.unwrap();
        for seq in 1..=20 {
            writer.append(&entries(seq..=seq)).await.unwrap();
            assert_log(store, &id, seq).await;
        }
    };
    tokio::join!(write(store), write(store), write(other), write(other));
}

pub async fn documents_keep_their_order_and_go_with_their_session(store: &dyn Store, other: &dyn Store) {
    let (one, two) = (named("one"), named("two"));
    let document = |session, key| DocumentId { kind: DocumentKind::Schedules, session, key };
    let bodies = async |session| -> Vec<String> {
        other
            .raw_documents(DocumentKind::Schedules, session)
            .await
            .unwrap()
            .into_iter()
            .map(|stored| stored.body)
            .collect()
    };
    assert!(matches!(
        store.write_raw_document(document(&one.id, "z"), Some("1")).await,
        Err(StoreError::NotFound(_))
    ));
    for session in [&one, &two] {
        store.create(session, &[]).await.unwrap();
    }
    for (session, key, body) in [(&one, "z", "1"), (&two, "z", "2"), (&one, "a", "3"), (&one, "z", "4")] {
        store.write_raw_document(document(&session.id, key), Some(body)).await.unwrap();
    }
    assert_eq!(
        (bodies(None).await.concat(), bodies(Some(&one.id)).await.concat()),
        ("423".into(), "43".into())
    );

    let contested = document(&one.id, "a");
    let (a, b) = tokio::join!(
        store.write_raw_document_if(contested, Some("3"), None),
        other.write_raw_document_if(contested, Some("3"), None)
    );
    assert_ne!(a.unwrap(), b.unwrap());
    store.delete(&two.id).await.unwrap();
    assert_eq!(bodies(None).await, ["4"]);
}

pub async fn nul_bytes_are_text_like_any_other(store: &dyn Store, other: &dyn Store) {
    let id = add(store, 0).await;
    let document = DocumentId { kind: DocumentKind::Settings, session: &id, key: "a\0b" };
    assert!(store.write_raw_document_if(document, None, Some("c\0d")).await.unwrap());
    assert!(!store.write_raw_document_if(document, Some("c\0e"), None).await.unwrap());
    assert!(store.write_raw_document_if(DocumentId { key: "a\0c", ..document }, None, None).await.unwrap());
    assert!(!store.write_raw_document_if(document, None, None).await.unwrap());
    assert!(store.write_raw_document_if(document, Some("c\0d"), Some("\0")).await.unwrap());
    let stored = other.raw_documents(DocumentKind::Settings, Some(&id)).await.unwrap();
    assert_eq!(stored.iter().map(|it| [&*it.key, &*it.body]).collect::<Vec<_>>(), [["a\0b", "\0"]]);
    let near_miss = format!("{id}\0");
    assert_eq!(other.find(&near_miss).await.unwrap(), None);
    assert!(matches!(other.read(&near_miss, 0, 1).await, Err(StoreError::NotFound(_))));
    assert_eq!(other.tokens().named("\0").await.unwrap(), None);
}

pub async fn each_token_has_its_own_names_and_pays_for_its_own_sessions(
    store: &dyn Store,
    other: &dyn Store,
) {
    let token = |name: &str| ApiToken {
        name: name.into(),
        hash: Some("hash".into()),
        root: "/project".into(),
        budget_usd: Some(2.0),
        spent_usd: 0.0,
        created_at: entry(1, "").at,
    };
    for (name, is_new) in [("b", true), ("a", true), ("b", false)] {
        assert_eq!(store.tokens().add(&token(name)).await.unwrap(), is_new);
    }
    let sessions = [None, Some("a"), Some("b")].map(|owner| {
        let mut session = named("same");
        session.owner = owner.map(str::to_owned);
        session
    });
    for session in &sessions {
        store.create(session, &[]).await.unwrap();
    }
    let scope = token("a").scope();
    assert_eq!(scope.find(other, "same").await.unwrap().as_ref(), Some(&sessions[1]));
    assert_eq!(other.find("same").await.unwrap().as_ref(), Some(&sessions[0]));
    for foreign in [&sessions[0].id, &sessions[2].id, "b\nsame"] {
        assert_eq!(scope.find(other, foreign).await.unwrap(), None);
    }

    let (usage, cost_usd) = (Default::default(), Some(0.25));
    let own = Entry { record: Record::Spend { model: "m".into(), usage, cost_usd }, ..entry(1, "") };
    let delegated =
        Record::Delegated { session: "child".into(), steps: 1, usage, cost_usd, denied: Vec::new() };
    let log = [own, Entry { record: delegated, ..entry(2, "") }];
    for session in &sessions[..2] {
        let mut writer = store.lock(&session.id).await.unwrap();
        writer.append(&log).await.unwrap();
        let payer = writer.payer().await.unwrap();
        assert_eq!(payer, session.owner.as_deref().map(|name| ApiToken { spent_usd: 0.25, ..token(name) }));
        writer.release().await;
        store.delete(&session.id).await.unwrap();
    }
    for change in [TokenChange::Charge(0.5), TokenChange::Budget(None), TokenChange::Hash(None)] {
        assert!(store.tokens().change("a", change).await.unwrap());
        assert!(!store.tokens().change("c", change).await.unwrap());
    }
    let changed = ApiToken { hash: None, budget_usd: None, spent_usd: 0.75, ..token("a") };
    assert_eq!(other.tokens().all().await.unwrap(), [changed, token("b")]);
}
