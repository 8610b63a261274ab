//! The socket in the ledger's directory, which only its owner can use.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{FileTypeExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use axum::serve::Listener;
use tokio::net::{UnixListener, UnixStream, unix::SocketAddr};

const FILE: &str = "console.sock";
/// A socket's path may have only about a hundred bytes.
const LONGEST_PATH: usize = 100;

/// The path of the socket in a directory. A long one goes through the open directory, so it is valid only while this lives.
pub(super) struct SocketPath {
    pub path: PathBuf,
    _directory: File,
}

impl SocketPath {
    pub fn of(dir: &Path) -> io::Result<Self> {
        let path = dir.join(FILE);
        let directory = File::open(dir)?;
        let too_long = cfg!(target_os = "linux") && path.as_os_str().len() > LONGEST_PATH;
        let path = if too_long { format!("/proc/self/fd/{}/{FILE}", directory.as_raw_fd()).into() } else { path };
        Ok(Self { path, _directory: directory })
    }
}

pub(super) struct OwnerSocket {
    listener: UnixListener,
    address: SocketPath,
    owner: u32,
    inode: u64,
}

impl OwnerSocket {
    /// The caller holds the writer's lock, so a socket that is already there was left by a process that died.
    pub fn bind(dir: &Path) -> io::Result<Self> {
        let address = SocketPath::of(dir)?;
        if fs::symlink_metadata(&address.path).is_ok_and(|left| left.file_type().is_socket()) {
            fs::remove_file(&address.path)?;
        }
        let listener = UnixListener::bind(&address.path)?;
        fs::set_permissions(&address.path, Permissions::from_mode(0o600))?;
        let file = fs::metadata(&address.path)?;
        Ok(Self { listener, address, owner: file.uid(), inode: file.ino() })
    }
}

impl Listener for OwnerSocket {
    type Io = UnixStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (UnixStream, SocketAddr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.listener).await;
            // The file's mode is not enough: it is set only after the file exists, and some systems ignore it.
            if stream.peer_cred().is_ok_and(|peer| peer.uid() == self.owner || peer.uid() == 0) {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

impl Drop for OwnerSocket {
    fn drop(&mut self) {
        // The lock is released by now, so the next writer may have put its own socket here.
        if fs::metadata(&self.address.path).is_ok_and(|file| file.ino() == self.inode) {
            let _ = fs::remove_file(&self.address.path);
        }
    }
}
