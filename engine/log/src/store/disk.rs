//! A ledger's directory as a trait, so that a simulator can replace the file system.

#[cfg(unix)]
use std::os::unix::fs::{FileExt, MetadataExt};
use std::{
    fmt::Debug,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

/// The directory that holds a ledger's log and keys.
pub trait Disk: Debug + Send + Sync {
    /// The file with this name, if there is one.
    fn open(&self, name: &str) -> io::Result<Option<Arc<dyn DiskFile>>>;
    /// Makes an empty file, in place of any with this name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Renames a file in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Makes the creations and renames so far durable.
    fn sync(&self) -> io::Result<()>;
    /// What is known of the file with this name, if there is one.
    fn status(&self, name: &str) -> io::Result<Option<Status>>;
    /// The system on which this disk is mounted.
    fn host(&self) -> Host;
    /// Where it is, unless it is simulated.
    fn path(&self) -> Option<&Path> {
        None
    }
}

/// A file on a [`Disk`].
pub trait DiskFile: Debug + Send + Sync {
    /// Its length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `out`, or fails if the file is too short.
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;
    /// Writes all of `bytes`, and grows the file if it must.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// Cuts the file, or grows it with zeros.
    fn resize(&self, size: u64) -> io::Result<()>;
    /// Makes its content and length durable.
    fn sync(&self) -> io::Result<()>;
}

/// What a file system says about a file, apart from its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Its length in bytes.
    pub size: u64,
    /// The bytes that it takes on the disk, which are fewer if it has holes.
    pub allocated: u64,
    /// The device that it is on. The number can change with a boot.
    pub device: u64,
    /// Its number on that device, which a later file can be given again.
    pub inode: u64,
    /// When it was made. No copy keeps this.
    pub created: Option<SystemTime>,
    /// When it was last written, unless this time was set since.
    pub modified: Option<SystemTime>,
    /// Whether its times, owner, permissions or names were changed after its last write.
    pub changed_since_written: bool,
}

/// A running system. Each id is empty where the system does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Host {
    /// Differs each time that the kernel starts.
    pub boot: String,
    /// Stays the same for as long as the system is installed.
    pub machine: String,
}

/// A directory of the real file system.
#[derive(Debug)]
pub(crate) struct Directory {
    pub path: PathBuf,
    pub writable: bool,
}

/// Turns the error for a file that is not there into None.
pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Options under which a new file is readable by its owner only.
pub(crate) fn private_file() -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true);
    options
}

/// Durably creates a directory, and any missing above it, for the owner only. One that exists keeps its permissions.
pub(crate) fn private_directory(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_directory)
}

pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    // Windows cannot open a directory as a file, and journals its entries anyway.
    if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
}

/// Gives the file at `to` the owner and the permissions of the one at `from`.
pub(crate) fn copy_access(from: &Path, to: &Path) -> io::Result<()> {
    let model = fs::metadata(from)?;
    #[cfg(unix)]
    std::os::unix::fs::chown(to, Some(model.uid()), Some(model.gid()))?;
    fs::set_permissions(to, model.permissions())
}

#[cfg(unix)]
pub(crate) fn status(path: &Path) -> io::Result<Status> {
    let file = fs::metadata(path)?;
    Ok(Status {
        size: file.len(),
        allocated: file.blocks() * 512,
        device: file.dev(),
        inode: file.ino(),
        created: file.created().ok(),
        modified: file.modified().ok(),
        changed_since_written: (file.ctime(), file.ctime_nsec()) != (file.mtime(), file.mtime_nsec()),
    })
}

#[cfg(not(unix))]
pub(crate) fn status(path: &Path) -> io::Result<Status> {
    let file = fs::metadata(path)?;
    Ok(Status {
        size: file.len(),
        allocated: file.len(),
        created: file.created().ok(),
        modified: file.modified().ok(),
        ..Status::default()
    })
}

impl Disk for Directory {
    fn open(&self, name: &str) -> io::Result<Option<Arc<dyn DiskFile>>> {
        unless_missing(private_file().write(self.writable).open(self.path.join(name)).map(RealFile::shared))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = private_file().create(true).truncate(true).open(self.path.join(name))?;
        // A file that was there keeps its own permissions.
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(RealFile::shared(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn sync(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }

    fn status(&self, name: &str) -> io::Result<Option<Status>> {
        unless_missing(status(&self.path.join(name)))
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn host(&self) -> Host {
        let id = |path| fs::read_to_string(path).unwrap_or_default();
        Host { boot: id("/proc/sys/kernel/random/boot_id"), machine: id("/etc/machine-id") }
    }
}

#[derive(Debug)]
struct RealFile {
    file: fs::File,
    /// Held from a seek until the read or write after it.
    #[cfg(not(unix))]
    cursor: std::sync::Mutex<()>,
}

impl RealFile {
    fn shared(file: fs::File) -> Arc<dyn DiskFile> {
        Arc::new(Self {
            file,
            #[cfg(not(unix))]
            cursor: Default::default(),
        })
    }

    #[cfg(not(unix))]
    fn at(&self, offset: u64, work: impl FnOnce(&fs::File) -> io::Result<()>) -> io::Result<()> {
        let _cursor = super::locked(&self.cursor);
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(offset)).and_then(|_| work(&self.file))
    }
}

impl DiskFile for RealFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        #[cfg(unix)]
        return self.file.read_exact_at(out, offset);
        #[cfg(not(unix))]
        self.at(offset, |mut file| io::Read::read_exact(&mut file, out))
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        #[cfg(unix)]
        return self.file.write_all_at(bytes, offset);
        #[cfg(not(unix))]
        self.at(offset, |mut file| io::Write::write_all(&mut file, bytes))
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
