//! A disk that promises no more than a real one: a sector is written whole, and only a sync makes anything last.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    sync::Arc,
    time::{Duration, SystemTime},
};

use log::simulation::{Disk, DiskFile, Host, Status};

use crate::world::{Env, Fate, Sim, World};

const PAGE: usize = 4096;
const SECTOR: usize = 512;

type FileNames = BTreeMap<String, usize>;

#[derive(Clone, Default)]
pub struct SimulatedDisk {
    files: Vec<SimulatedFile>,
    names: FileNames,
    /// The directory as it was at its last sync, and after each change since. Any of these may survive.
    survivors: Vec<FileNames>,
    pub device: u64,
    boot: u64,
    /// How many files have been made, which gives each a time of its own.
    births: u64,
}

#[derive(Clone, Default)]
struct SimulatedFile {
    birth: u64,
    /// Whether a copy has set its times since it was last written.
    times_set: bool,
    cached: Image,
    durable: Image,
    dirty: BTreeSet<u64>,
}

/// A sparse file.
#[derive(Clone, Default)]
struct Image {
    size: u64,
    pages: BTreeMap<u64, Arc<[u8; PAGE]>>,
}

impl Image {
    fn page_mut(&mut self, number: u64) -> &mut [u8; PAGE] {
        Arc::make_mut(self.pages.entry(number).or_insert_with(|| Arc::new([0; PAGE])))
    }

    fn resize(&mut self, size: u64) {
        let last = size / PAGE as u64;
        let rest = size as usize % PAGE;
        self.pages.split_off(&size.div_ceil(PAGE as u64));
        if size < self.size && self.pages.contains_key(&last) {
            self.page_mut(last)[rest..].fill(0);
        }
        self.size = size;
    }
}

/// Splits a stretch of a file into its pages: each one's number, the place in it, and the place in the stretch.
fn pieces(offset: u64, length: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let start = done;
        let at = offset + done as u64;
        let within = at as usize % PAGE;
        done = length.min(start + PAGE - within);
        (start < length).then_some((at / PAGE as u64, within, start..done))
    })
}

impl SimulatedFile {
    fn flush(&mut self, mut written: impl FnMut() -> bool) {
        self.durable.resize(self.cached.size);
        for number in std::mem::take(&mut self.dirty) {
            if let Some(page) = self.cached.pages.get(&number).filter(|_| written()) {
                self.durable.pages.insert(number, page.clone());
            }
        }
    }

    fn lose_power(&mut self, env: &mut Env) {
        let kept = env.dice.one_of([0, 50, 90, 100]);
        let size = if env.dice.percent(kept) { self.cached.size } else { self.durable.size };
        self.durable.size = self.durable.size.max(self.cached.size);
        for number in std::mem::take(&mut self.dirty) {
            let Some(page) = self.cached.pages.get(&number) else { continue };
            let sectors = (0..PAGE).step_by(SECTOR).filter(|_| env.dice.percent(kept)).collect::<Vec<_>>();
            for &start in &sectors {
                self.durable.page_mut(number)[start..][..SECTOR].copy_from_slice(&page[start..][..SECTOR]);
            }
            match sectors.len() {
                0 => env.tally.count("disk: write forgotten"),
                count if count < PAGE / SECTOR => env.tally.count("disk: write torn"),
                _ => {}
            }
        }
        self.durable.resize(size);
        self.cached = self.durable.clone();
    }
}

impl SimulatedDisk {
    /// A disk on which these files are durable.
    pub fn holding(files: impl IntoIterator<Item = (&'static str, Vec<u8>)>) -> Self {
        let mut disk = Self::default();
        for (name, bytes) in files {
            let mut image = Image { size: bytes.len() as u64, ..Image::default() };
            for (number, page) in (0..).zip(bytes.chunks(PAGE)).filter(|(_, page)| *page != [0; PAGE]) {
                image.page_mut(number)[..page.len()].copy_from_slice(page);
            }
            disk.names.insert(name.to_owned(), disk.files.len());
            disk.files.push(SimulatedFile { cached: image.clone(), durable: image, ..SimulatedFile::default() });
        }
        disk
    }

    pub fn lose_power(&mut self, env: &mut Env) {
        self.boot += 1;
        self.forget_unsynced(env);
    }

    /// Takes the boot and the file counter from `later`, since putting an old copy of a disk back rewinds neither.
    pub fn carry_on_from(&mut self, later: &Self) {
        self.boot = later.boot;
        self.births = later.births;
    }

    /// Becomes what `cp -a` makes of it in `target`, where a file that is overwritten stays the same file.
    pub fn copy_into(&mut self, target: &Self) {
        for (name, index) in &self.names {
            self.births += 1;
            let file = &mut self.files[*index];
            file.birth = target.names.get(name).map_or(self.births, |old| target.files[*old].birth);
            file.times_set = true;
            file.flush(|| true);
        }
        self.survivors.clear();
    }

    pub fn forget_unsynced(&mut self, env: &mut Env) {
        self.files.iter_mut().for_each(|file| file.lose_power(env));
        if let Some(names) = env.dice.pick(std::mem::take(&mut self.survivors)) {
            self.names = names;
        }
    }

    /// Whether a power loss now could not undo any write to this file.
    pub fn is_synced(&self, name: &str) -> bool {
        self.files[self.names[name]].dirty.is_empty()
    }

    /// Whether the last writer left its journal behind.
    pub fn has_journal(&self) -> bool {
        self.names.get("journal").is_some_and(|file| self.files[*file].cached.size > 0)
    }

    fn change_names(&mut self, change: impl FnOnce(&mut FileNames)) {
        if self.survivors.is_empty() {
            self.survivors.push(self.names.clone());
        }
        change(&mut self.names);
        self.survivors.push(self.names.clone());
    }
}

impl Sim {
    /// The content of each file.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let names = self.world_as_is().disk.names.clone();
        let content = |file: OpenFile| {
            let mut bytes = vec![0; file.size()? as usize];
            file.read(0, &mut bytes).map(|()| bytes)
        };
        names
            .into_iter()
            .map(|(name, file)| (name, content(OpenFile(self.clone(), file)).expect("it is in memory")))
            .collect()
    }

    fn change<T>(&self, change: impl FnOnce(&mut SimulatedDisk, &mut Env) -> io::Result<T>) -> io::Result<T> {
        let World { disk, env, .. } = &mut *self.world_as_is();
        if env.step() { change(disk, env) } else { Err(io::Error::other("the process is dead")) }
    }
}

impl Disk for Sim {
    fn open(&self, name: &str) -> io::Result<Option<Arc<dyn DiskFile>>> {
        Ok(self.world_as_is().disk.names.get(name).map(|&file| Arc::new(OpenFile(self.clone(), file)) as _))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        self.change(|disk, _| {
            let file = disk.files.len();
            disk.births += 1;
            disk.files.push(SimulatedFile { birth: disk.births, ..SimulatedFile::default() });
            disk.change_names(|names| {
                names.insert(name.to_owned(), file);
            });
            Ok(Arc::new(OpenFile(self.clone(), file)) as _)
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(|disk, _| {
            let file = *disk.names.get(from).ok_or(ErrorKind::NotFound)?;
            disk.change_names(|names| {
                names.remove(from);
                names.insert(to.to_owned(), file);
            });
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.change(|disk, env| {
            fail_sync(env)?;
            disk.survivors.clear();
            Ok(())
        })
    }

    fn status(&self, name: &str) -> io::Result<Option<Status>> {
        let disk = &self.world_as_is().disk;
        Ok(disk.names.get(name).map(|&file| &disk.files[file]).map(|file| Status {
            size: file.cached.size,
            device: disk.device,
            created: Some(SystemTime::UNIX_EPOCH + Duration::from_secs(file.birth)),
            changed_since_written: file.times_set,
            ..Status::default()
        }))
    }

    fn host(&self) -> Host {
        Host { boot: self.world_as_is().disk.boot.to_string(), machine: "simulated".to_owned() }
    }
}

/// A sync fails once, and the next one reports success: that is what makes trying again unsafe.
fn fail_sync(env: &mut Env) -> io::Result<()> {
    env.struck.take_if(|fate| *fate == Fate::FailedSync).map_or(Ok(()), |_| {
        env.count("disk: sync failed");
        Err(io::Error::other("the sync failed"))
    })
}

#[derive(Debug)]
struct OpenFile(Sim, usize);

impl DiskFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.world_as_is().disk.files[self.1].cached.size)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let image = &self.0.world_as_is().disk.files[self.1].cached;
        if offset + out.len() as u64 > image.size {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        for (number, within, range) in pieces(offset, out.len()) {
            let page = image.pages.get(&number).map_or(&[0; PAGE], |page| page);
            out[range.clone()].copy_from_slice(&page[within..][..range.len()]);
        }
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.change(|disk, env| {
            let file = &mut disk.files[self.1];
            file.times_set = false;
            // Its first generation starts in a new journal of one sector, so only later ones find a second page.
            if offset == 0 && disk.names.get("journal") == Some(&self.1) && file.cached.pages.len() > 1 {
                env.count("log: journal starts another generation");
            }
            for (number, within, range) in pieces(offset, bytes.len()) {
                if env.struck == Some(Fate::FullDisk) && !file.cached.pages.contains_key(&number) {
                    env.count("disk: full");
                    return Err(ErrorKind::StorageFull.into());
                }
                file.cached.size = file.cached.size.max(offset + range.end as u64);
                file.cached.page_mut(number)[within..][..range.len()].copy_from_slice(&bytes[range]);
                file.dirty.insert(number);
            }
            Ok(())
        })
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.0.change(|disk, _| {
            disk.files[self.1].cached.resize(size);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.0.change(|disk, env| {
            let synced = fail_sync(env);
            disk.files[self.1].flush(|| synced.is_ok() || env.dice.percent(50));
            synced
        })
    }
}
