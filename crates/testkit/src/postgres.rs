//! A PostgreSQL server of a test's own, in a temporary folder and on a free loopback port.

use std::io;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

/// PostgreSQL refuses to run as root, so for root it runs as `nobody`.
const NOBODY: u32 = 65_534;
const PORT_TRIES: usize = 5;

/// Stopped and removed when it is dropped.
pub struct Postgres {
    programs: PathBuf,
    folder: tempfile::TempDir,
    is_root: bool,
    port: u16,
    databases: AtomicUsize,
}

impl Postgres {
    /// Of the user `bowline`.
    pub const PASSWORD: &str = "dummy-database-password";

    /// `None` if PostgreSQL is not installed, after [`skip`](crate::skip) has said so.
    pub fn start() -> io::Result<Option<Self>> {
        let Some(programs) = find_programs() else {
            crate::skip("PostgreSQL");
            return Ok(None);
        };
        let folder = tempfile::tempdir()?;
        let is_root = folder.path().metadata()?.uid() == 0;
        let mut server = Self { programs, folder, is_root, port: 0, databases: AtomicUsize::new(0) };
        server.write("password", Self::PASSWORD)?;
        if is_root {
            std::os::unix::fs::chown(server.folder.path(), Some(NOBODY), Some(NOBODY))?;
        }
        // SCRAM takes seconds in a build that is not optimised.
        let settings = ["--auth=password", "--pwfile=password", "--encoding=UTF8", "--locale=C", "--no-sync"];
        server.run("initdb", &[&["--pgdata=data", "--username=bowline"], &settings[..]].concat())?;
        let mut started = Ok(());
        // Another test may take the port between its release and the server's start.
        for _ in 0..PORT_TRIES {
            server.port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
            started = server.resume();
            if started.is_ok() {
                break;
            }
        }
        started.map(|()| Some(server))
    }

    /// Makes an empty database, and gives its name.
    pub fn database(&self) -> io::Result<String> {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql("postgres", &format!("CREATE DATABASE {name}")).map(|_| name)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://bowline:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    /// The rows, one to a line, with `|` between their columns.
    pub fn sql(&self, database: &str, sql: &str) -> io::Result<String> {
        self.run("psql", &["-XAtq", "--set=ON_ERROR_STOP=1", "--command", sql, &self.url(database)])
    }

    /// Ends every server process at once, so that the next start has to recover.
    pub fn crash(&self) -> io::Result<()> {
        self.run("pg_ctl", &["stop", "--pgdata=data", "--mode=immediate"]).map(drop)
    }

    pub fn resume(&self) -> io::Result<()> {
        let options = format!("-p {} -h 127.0.0.1 -c unix_socket_directories=", self.port);
        self.run("pg_ctl", &["start", "--pgdata=data", "--log=log", "--options", &options]).map(drop)
    }

    /// Writes a file that only the server can read, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, content)?;
        std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        std::os::unix::fs::chown(&path, self.is_root.then_some(NOBODY), None)?;
        Ok(path)
    }

    fn run(&self, program: &str, args: &[&str]) -> io::Result<String> {
        let mut command = Command::new(self.programs.join(program));
        command.args(args).env_clear().env("HOME", self.folder.path()).current_dir(self.folder.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        let output = command.output()?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned()),
            false => Err(io::Error::other(format!("{program}: {}", String::from_utf8_lossy(&output.stderr)))),
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.crash();
    }
}

/// Debian keeps them off the `PATH`.
fn find_programs() -> Option<PathBuf> {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    folders
        .find(|folder| ["initdb", "pg_ctl", "postgres", "psql"].iter().all(|name| folder.join(name).exists()))
}
