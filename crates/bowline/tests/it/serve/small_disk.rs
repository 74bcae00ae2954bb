//! A small tmpfs in a mount namespace of its own, which a test can fill or make read-only.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::Ran;

/// The disk lasts as long as its namespace's one process, which ends when this is dropped.
pub struct SmallDisk {
    holder: Child,
    folder: PathBuf,
}

impl SmallDisk {
    /// Mounts `size`, such as `8m`, on a folder. Only the commands that go through [`Self::enter`] see it there.
    /// It is `None` without user namespaces.
    pub fn mount(folder: &Path, size: &str) -> Option<Self> {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c"]);
        command.arg(format!("mount -t tmpfs -o size={size} small \"$0\" && echo mounted && exec cat"));
        let holder = command.arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let disk = holder
            .ok()
            .map(|holder| Self { holder, folder: folder.to_owned() })
            .and_then(|mut disk| BufReader::new(disk.holder.stdout.take()?).lines().next().map(|_| disk));
        if disk.is_none() {
            bowline_testkit::skip("unshare and user namespaces");
        }
        disk
    }

    /// The same command, in the disk's namespace.
    pub fn enter(&self, command: &Command) -> Command {
        let target = format!("--target={}", self.holder.id());
        let folder = command.get_current_dir().unwrap_or(Path::new("/"));
        let folder = format!("--wd={}", self.outside_path(folder).display());
        super::wrapped("nsenter", &["--user", "--mount", "--preserve-credentials", &target, &folder], command)
    }

    /// The path by which the test itself reaches a file on the disk.
    pub fn path(&self, name: &str) -> PathBuf {
        self.outside_path(&self.folder.join(name))
    }

    fn outside_path(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), path.display()).into()
    }

    pub fn fill(&self) {
        let mut ballast =
            std::fs::File::options().create(true).append(true).open(self.path("ballast")).unwrap();
        while ballast.write_all(&[0; 1 << 16]).is_ok() {}
    }

    pub fn make_room(&self) {
        std::fs::remove_file(self.path("ballast")).unwrap();
    }

    pub fn free_bytes(&self) -> u64 {
        let disk = rustix::fs::statvfs(self.path("")).unwrap();
        disk.f_bavail * disk.f_frsize
    }

    pub fn make_read_only(&self) {
        let mut remount = Command::new("mount");
        remount.env("PATH", "/usr/bin:/bin").args(["-o", "remount,bind,ro"]).arg(&self.folder);
        Ran::of(&mut self.enter(&remount)).exits(0);
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        drop(self.holder.stdin.take());
        let _ = self.holder.wait();
    }
}
