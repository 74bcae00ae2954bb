//! Runs a PostgreSQL server for one test, in a temporary folder and on a free loopback port.

use std::io;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The id of the user `nobody`. PostgreSQL refuses to run as root, so tests that run as root start it as this
/// user.
const NOBODY: u32 = 65_534;
const PORT_TRIES: usize = 5;

/// A running server. Dropping it stops the server and removes its files.
pub struct Postgres {
    programs: PathBuf,
    folder: tempfile::TempDir,
    is_root: bool,
    port: u16,
    databases: AtomicUsize,
}

impl Postgres {
    /// The password of the database user `bowline`.
    pub const PASSWORD: &str = "dummy-database-password";

    /// Starts a server. If PostgreSQL is not installed, calls [`skip`](crate::skip) and returns `None`.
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
        // Use plain password authentication, because SCRAM takes seconds in an unoptimised build.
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

    /// Creates an empty database and returns its name.
    pub fn database(&self) -> io::Result<String> {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.sql("postgres", &format!("CREATE DATABASE {name}"))?;
        Ok(name)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://bowline:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port)
    }

    /// Runs `sql` and returns its rows, one on each line, with `|` between the columns.
    pub fn sql(&self, database: &str, sql: &str) -> io::Result<String> {
        self.run("psql", &["-XAtq", "--set=ON_ERROR_STOP=1", "--command", sql, &self.url(database)])
    }

    /// Runs a script such as `pg_dump` writes.
    pub fn restore(&self, database: &str, dump: &str) -> io::Result<()> {
        self.write("dump.sql", dump)?;
        self.run("psql", &["-Xq", "--set=ON_ERROR_STOP=1", "--file=dump.sql", &self.url(database)])?;
        Ok(())
    }

    /// Ends every server process at once, so that the next start has to recover.
    pub fn crash(&self) -> io::Result<()> {
        self.run("pg_ctl", &["stop", "--pgdata=data", "--mode=immediate"])?;
        Ok(())
    }

    /// Starts the server again after [`crash`](Self::crash).
    pub fn resume(&self) -> io::Result<()> {
        let options = format!("-p {} -h 127.0.0.1 -c unix_socket_directories=", self.port);
        self.run("pg_ctl", &["start", "--pgdata=data", "--log=log", "--options", &options])?;
        Ok(())
    }

    /// Writes a file that only the server can read, and returns its path.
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
        if !output.status.success() {
            return Err(io::Error::other(format!("{program}: {}", String::from_utf8_lossy(&output.stderr))));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // This fails if the test has already stopped the server, which is fine.
        let _ = self.crash();
    }
}

/// Finds the folder with PostgreSQL's programs. Debian installs them outside the `PATH`, so its location is
/// tried first, and is skipped if it cannot be read.
fn find_programs() -> Option<PathBuf> {
    let versions = Path::new("/usr/lib/postgresql").read_dir().into_iter().flatten().flatten();
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = versions.map(|version| version.path().join("bin")).chain(std::env::split_paths(&path));
    folders
        .find(|folder| ["initdb", "pg_ctl", "postgres", "psql"].iter().all(|name| folder.join(name).exists()))
}
