//! A disk for tests.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard},
};

use super::disk::{self, Disk, DiskFile, Host};

/// A disk in memory that fails for good after a set number of changes.
#[derive(Clone, Debug, Default)]
pub struct Flaky(Arc<Mutex<Platter>>);

#[derive(Clone, Debug, Default)]
struct Platter {
    written: Layer,
    synced: Layer,
    changes_left: Option<usize>,
    syncs: usize,
    fails_next_sync: bool,
    host: Host,
    device: u64,
}

#[derive(Clone, Debug, Default)]
struct Layer {
    names: BTreeMap<String, usize>,
    contents: Vec<Vec<u8>>,
}

impl Flaky {
    pub fn fail_after(&self, changes: usize) {
        self.0.lock().unwrap().changes_left = Some(changes);
    }

    /// The next sync of a file fails and stores nothing. All else goes on working.
    pub fn fail_next_sync(&self) {
        self.0.lock().unwrap().fails_next_sync = true;
    }

    pub fn syncs(&self) -> usize {
        self.0.lock().unwrap().syncs
    }

    /// What a restart finds: all that was written, or after a loss of power only what was synced.
    pub fn restarted(&self, power_lost: bool) -> Self {
        let Platter { written, synced, host, device, .. } = self.0.lock().unwrap().clone();
        let written = if power_lost { synced.clone() } else { written };
        Self(Arc::new(Mutex::new(Platter { written, synced, host, device, ..Platter::default() })))
    }

    /// The same blocks, as they are on this machine, in this boot of it and on this device.
    pub fn mounted(&self, machine: &str, boot: &str, device: u64) -> Self {
        let host = Host { machine: machine.to_owned(), boot: boot.to_owned() };
        Self(Arc::new(Mutex::new(Platter { host, device, ..self.0.lock().unwrap().clone() })))
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let Layer { names, contents } = &self.0.lock().unwrap().written;
        names.iter().map(|(name, file)| (name.clone(), contents[*file].clone())).collect()
    }

    fn change(&self) -> io::Result<MutexGuard<'_, Platter>> {
        let mut platter = self.0.lock().unwrap();
        if let Some(left) = &mut platter.changes_left {
            *left = left.checked_sub(1).ok_or(io::ErrorKind::StorageFull)?;
        }
        Ok(platter)
    }
}

impl Disk for Flaky {
    fn open(&self, name: &str) -> io::Result<Option<Arc<dyn DiskFile>>> {
        Ok(self.0.lock().unwrap().written.names.get(name).map(|file| Arc::new(FlakyFile(self.clone(), *file)) as _))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut platter = self.change()?;
        let file = platter.written.contents.len();
        platter.written.contents.push(Vec::new());
        platter.synced.contents.push(Vec::new());
        platter.written.names.insert(name.to_owned(), file);
        Ok(Arc::new(FlakyFile(self.clone(), file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let names = &mut self.change()?.written.names;
        let file = names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        names.insert(to.to_owned(), file);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.change()?;
        platter.synced.names = platter.written.names.clone();
        Ok(())
    }

    fn status(&self, name: &str) -> io::Result<Option<disk::Status>> {
        let Platter { written, device, .. } = &*self.0.lock().unwrap();
        Ok(written.names.get(name).map(|&file| disk::Status {
            size: written.contents[file].len() as u64,
            device: *device,
            inode: file as u64,
            ..disk::Status::default()
        }))
    }

    fn host(&self) -> Host {
        self.0.lock().unwrap().host.clone()
    }
}

#[derive(Debug)]
struct FlakyFile(Flaky, usize);

impl DiskFile for FlakyFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.0.lock().unwrap().written.contents[self.1].len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let content = &self.0.0.lock().unwrap().written.contents[self.1];
        out.copy_from_slice(
            content.get(offset as usize..offset as usize + out.len()).ok_or(io::ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let content = &mut self.0.change()?.written.contents[self.1];
        let end = offset as usize + bytes.len();
        content.extend_from_slice(&vec![0; end.saturating_sub(content.len())]);
        content[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let content = &mut self.0.change()?.written.contents[self.1];
        content.truncate(size as usize);
        content.extend_from_slice(&vec![0; size as usize - content.len()]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut platter = self.0.change()?;
        if std::mem::take(&mut platter.fails_next_sync) {
            return Err(io::Error::other("the sync failed"));
        }
        platter.synced.contents[self.1] = platter.written.contents[self.1].clone();
        platter.syncs += 1;
        Ok(())
    }
}
