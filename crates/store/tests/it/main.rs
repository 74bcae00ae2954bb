#![allow(clippy::unwrap_used, clippy::expect_used)]

#[macro_use]
mod suite;
mod faults;
mod files;
mod processes;
mod support;

mod sqlite {
    store_suite!(crate::support::sqlite_pair());
}
