#![allow(clippy::unwrap_used, clippy::expect_used)]

#[macro_use]
mod suite;
mod faults;
mod files;
mod postgres;
mod processes;
mod support;

mod on_sqlite {
    store_suite!(Some(crate::support::sqlite_pair()));
}

mod on_postgres {
    store_suite!(crate::support::postgres_pair().await);
}
