//! Builds a [`Layout`] in a new mount namespace. Only [`Mounts::new`] may allocate or log: the rest runs
//! after `fork`.

#![expect(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, ptr};

use bowline_core::WorkspaceView;
use libc::{c_int, c_ulong};
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use super::c_path;
use super::layout::{Layer, Layout};
use crate::process::Reporter;
use crate::process::sys::{check, open};

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
const NO_SUID_OR_DEVICES: c_ulong = libc::MS_NOSUID | libc::MS_NODEV;
/// Some editors and git remove a file just before they write it again. This is how long that may take.
const REWRITE_TIME: Duration = Duration::from_millis(50);

pub(super) struct Mounts {
    root_is_writable: bool,
    steps: Vec<Step>,
    /// The workspace's path, and what takes its place.
    view: Option<(CString, ViewMount)>,
    /// A folder, and the second path at which it appears.
    alias: Option<(CString, CString)>,
}

enum ViewMount {
    Overlay { options: CString },
    Copy(CString),
}

/// The mounting of one layer.
struct Step {
    name: String,
    target: CString,
    /// The folders to create if the target is missing, outermost first.
    parents: Vec<CString>,
    is_folder: bool,
    action: Action,
    /// Whether the layer takes a right away, and so must come back if it is lost.
    is_restriction: bool,
    /// Whether the command must end if the path is removed, since it could then make one of its own.
    must_exist: bool,
    /// When the path was first found missing. A program that saves a file may remove it for a moment.
    missing_since: Option<Instant>,
    /// The source, which is opened before any layer can cover it.
    source: Option<File>,
    /// An empty folder, left writable until the layers inside it have their mount points.
    unsealed: Option<File>,
}

enum Action {
    Bind { source: CString, attributes: u64 },
    Rebind { attributes: u64 },
    Empty { mirror_options: Option<CString> },
    Fresh(&'static CStr, &'static CStr),
    Symlink(&'static CStr),
}

impl Mounts {
    pub(super) fn new(layout: &Layout) -> io::Result<Self> {
        let root = Path::new("/");
        let mut layers: Vec<_> = layout.layers.iter().filter(|(path, _)| path != root).collect();
        layers.sort_by_key(|(path, _)| path.iter().count());
        let steps = layers
            .into_iter()
            .map(|(path, layer)| Step::new(path, layer, layout))
            .collect::<io::Result<_>>()?;
        let mut mounts = Self { root_is_writable: layout.is_writable(root), steps, view: None, alias: None };
        if let Some((workspace, view)) = &layout.view {
            let view = match view {
                WorkspaceView::Copy(copy) => ViewMount::Copy(c_path(copy)?),
                WorkspaceView::Overlay { upper, work } => {
                    let [lower, upper, work] = [workspace, upper, work].map(|path| escaped(path));
                    let options =
                        format!("lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile");
                    ViewMount::Overlay { options: CString::new(options)? }
                }
            };
            mounts.view = Some((c_path(workspace)?, view));
        }
        if let Some((folder, alias)) = &layout.alias {
            mounts.alias = Some((c_path(folder)?, c_path(alias)?));
        }
        Ok(mounts)
    }

    pub(super) fn apply(&mut self, reporter: Reporter) -> io::Result<()> {
        reporter.step("making mounts private", mount(c"none", c"/", libc::MS_REC | libc::MS_PRIVATE, c""))?;
        if let Some((workspace, view)) = &self.view {
            let mounted = match view {
                ViewMount::Overlay { options } => mount(c"overlay", workspace, 0, options),
                ViewMount::Copy(copy) => copy_tree(copy, 0).and_then(|tree| attach(&tree, workspace)),
            };
            reporter.step("mounting a private view of the workspace", mounted)?;
        }
        for step in &mut self.steps {
            let taken = step.take_source();
            reporter.step(&step.name, taken)?;
        }
        if !self.root_is_writable {
            let sealed = restrict(&open(c"/", libc::O_PATH)?, READ_ONLY, libc::AT_RECURSIVE);
            reporter.step("making the file system read-only", sealed)?;
        }
        // A container that masks parts of /proc refuses a new one. The host's then stays, and Landlock still
        // denies access to other processes' memory and environment.
        _ = mount(c"proc", c"/proc", NO_SUID_OR_DEVICES | libc::MS_RDONLY, c"hidepid=ptraceable");
        for step in &mut self.steps {
            if matches!(step.action, Action::Bind { .. } | Action::Empty { .. } | Action::Fresh(..)) {
                step.create_mount_point();
            }
            let mounted = step.mount();
            reporter.step(&step.name, mounted)?;
        }
        for step in &mut self.steps {
            let sealed = step.seal();
            reporter.step(&step.name, sealed)?;
        }
        if let Some((folder, alias)) = &self.alias {
            reporter.step(
                "mounting the private copy",
                copy_tree(folder, 0).and_then(|tree| attach(&tree, alias)),
            )?;
        }
        Ok(())
    }

    /// Closes again the paths that have been replaced from outside. Editors and git save a file by renaming another
    /// over it, and the kernel then drops whatever was mounted on the old one.
    ///
    /// Returns how soon to call it again, if the mounts do not change before.
    pub(super) fn repair(&mut self, reporter: Reporter) -> io::Result<Duration> {
        for step in self.steps.iter_mut().filter(|step| step.is_restriction) {
            let repaired = step.repair();
            reporter.step(&step.name, repaired)?;
        }
        let mut missing = self.steps.iter().filter_map(|step| step.missing_since);
        let is_being_rewritten = missing.any(|since| since.elapsed() <= REWRITE_TIME);
        Ok(if is_being_rewritten { Duration::from_millis(1) } else { REWRITE_TIME })
    }
}

impl Step {
    fn new(path: &Path, layer: &Layer, layout: &Layout) -> io::Result<Self> {
        let bind =
            |source: &Path, attributes| c_path(source).map(|source| Action::Bind { source, attributes });
        let (action, is_folder) = match layer {
            Layer::Writable(source) => (bind(source, 0)?, source.is_dir()),
            Layer::ReadOnly(source) => (bind(source, READ_ONLY)?, source.is_dir()),
            Layer::Pinned => (Action::Rebind { attributes: 0 }, true),
            Layer::Frozen => (Action::Rebind { attributes: READ_ONLY }, true),
            Layer::Hidden if path.is_dir() => (Action::Empty { mirror_options: None }, true),
            Layer::Hidden => (bind(Path::new("/dev/null"), READ_ONLY | libc::MOUNT_ATTR_NODEV)?, false),
            Layer::Emptied => (bind(Path::new("/dev/null"), READ_ONLY)?, false),
            Layer::Mirrored => {
                // An overlay needs two layers: the current folder, and the empty one at the target.
                let escaped = escaped(path);
                (Action::Empty { mirror_options: Some(CString::new(format!("lowerdir=.:{escaped}"))?) }, true)
            }
            Layer::Fresh(kind, options) => (Action::Fresh(kind, options), true),
            Layer::Symlink(text) => (Action::Symlink(text), false),
        };
        let mut parents = path.ancestors().skip(1).map(c_path).collect::<io::Result<Vec<_>>>()?;
        parents.reverse();
        let name = format!("mounting {}", path.display());
        let is_restriction =
            matches!(layer, Layer::Frozen | Layer::Hidden | Layer::Emptied) && !layout.is_private(path);
        Ok(Self {
            name,
            target: c_path(path)?,
            parents,
            is_folder,
            action,
            is_restriction,
            must_exist: *layer == Layer::Frozen && layout.frozen.iter().any(|frozen| frozen == path),
            missing_since: None,
            source: None,
            unsealed: None,
        })
    }

    fn take_source(&mut self) -> io::Result<()> {
        self.source = match &self.action {
            Action::Bind { source, attributes } => Some(copy_tree(source, *attributes)?),
            Action::Empty { mirror_options: Some(_) } => {
                // If the host's folder cannot be opened, its mirror stays empty.
                open(&self.target, libc::O_PATH | libc::O_NOFOLLOW).ok()
            }
            _ => None,
        };
        Ok(())
    }

    fn mount(&mut self) -> io::Result<()> {
        let target = self.target.as_c_str();
        let source = self.source.take();
        match &self.action {
            Action::Bind { .. } => attach(&source.ok_or(io::ErrorKind::NotFound)?, target),
            Action::Rebind { attributes } => attach(&copy_tree(target, *attributes)?, target),
            Action::Empty { mirror_options } => {
                mount(c"tmpfs", target, NO_SUID_OR_DEVICES, c"mode=0755")?;
                self.unsealed = Some(open(target, libc::O_PATH)?);
                // SAFETY: takes no pointers.
                let entered = source.is_some_and(|source| unsafe { libc::fchdir(source.as_raw_fd()) } == 0);
                if entered && let Some(options) = mirror_options {
                    // If the kernel refuses the overlay, the folder stays empty.
                    _ = mount(c"overlay", target, NO_SUID_OR_DEVICES | libc::MS_RDONLY, options);
                }
                Ok(())
            }
            Action::Fresh(kind, options) => mount(kind, target, libc::MS_NOSUID, options),
            Action::Symlink(text) => {
                // SAFETY: both are C strings.
                check(unsafe { libc::symlink(text.as_ptr(), target.as_ptr()) }).map(drop)
            }
        }
    }

    fn repair(&mut self) -> io::Result<()> {
        let repaired = match statx(CWD, &self.target, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()) {
            Ok(found) if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => Ok(()),
            Ok(_) => self.take_source().and_then(|()| self.mount()).and_then(|()| self.seal()),
            Err(_) => Err(io::ErrorKind::NotFound.into()),
        };
        let is_missing = repaired.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        self.missing_since = is_missing.then(|| self.missing_since.unwrap_or_else(Instant::now));
        let stays_missing = self.missing_since.is_some_and(|since| since.elapsed() > REWRITE_TIME);
        if is_missing && !(self.must_exist && stays_missing) { Ok(()) } else { repaired }
    }

    fn seal(&mut self) -> io::Result<()> {
        self.unsealed.take().map_or(Ok(()), |folder| restrict(&folder, READ_ONLY, 0))
    }

    /// Creates the target if it is missing. If that fails, the mount that follows reports the failure.
    fn create_mount_point(&self) {
        // SAFETY: every pointer is to a C string.
        unsafe {
            if libc::access(self.target.as_ptr(), libc::F_OK) == 0 {
                return;
            }
            for folder in self.parents.iter().chain(self.is_folder.then_some(&self.target)) {
                libc::mkdir(folder.as_ptr(), 0o755);
            }
            if !self.is_folder {
                libc::mknod(self.target.as_ptr(), libc::S_IFREG | 0o644, 0);
            }
        }
    }
}

/// A path as an overlay's options must spell it.
fn escaped(path: &Path) -> String {
    path.to_string_lossy().replace('\\', r"\\").replace(':', r"\:").replace(',', r"\,")
}

fn mount(kind: &CStr, target: &CStr, flags: c_ulong, options: &CStr) -> io::Result<()> {
    let options = if options.is_empty() { ptr::null() } else { options.as_ptr().cast() };
    // SAFETY: every pointer is null or to a C string.
    check(unsafe { libc::mount(kind.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options) }).map(drop)
}

/// A detached copy of what is at `path`. A symlink is copied, not followed.
fn copy_tree(path: &CStr, attributes: u64) -> io::Result<File> {
    let flags =
        libc::OPEN_TREE_CLONE as c_int | libc::O_CLOEXEC | libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW;
    // SAFETY: the path is a C string, and the new descriptor has no other owner.
    let tree = unsafe {
        File::from_raw_fd(
            check(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags))? as c_int
        )
    };
    restrict(&tree, attributes, libc::AT_RECURSIVE)?;
    Ok(tree)
}

fn restrict(tree: &File, attributes: u64, flags: c_int) -> io::Result<()> {
    // This is a `struct mount_attr`: the attributes to set, those to clear, the propagation and a user
    // namespace.
    let change = [attributes, 0, 0, 0];
    let tree = tree.as_raw_fd();
    let flags = flags | libc::AT_EMPTY_PATH;
    // SAFETY: the pointer and size describe `change`.
    check(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &change, size_of_val(&change))
    })
    .map(drop)
}

fn attach(tree: &File, target: &CStr) -> io::Result<()> {
    let tree = tree.as_raw_fd();
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH;
    // SAFETY: both pointers are to C strings.
    check(unsafe {
        libc::syscall(libc::SYS_move_mount, tree, c"".as_ptr(), libc::AT_FDCWD, target.as_ptr(), flags)
    })
    .map(drop)
}
