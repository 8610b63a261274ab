//! Checkpoints as files in a directory.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::{Attempt, LARGEST_FILE, Place, file_name, position_of};

#[derive(Debug)]
pub(super) struct Folder(pub PathBuf);

impl Folder {
    fn with<T: Send + 'static>(&self, work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static) -> Attempt<'_, T> {
        let path = self.0.clone();
        Box::pin(async move {
            let done = tokio::task::spawn_blocking(move || work(&path)).await;
            done.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
        })
    }
}

impl Place for Folder {
    fn shown(&self) -> String {
        self.0.display().to_string()
    }

    fn positions(&self, _: u64) -> Attempt<'_, Vec<u64>> {
        self.with(|path| match fs::read_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => {
                let positions = entries?.map(|entry| Ok(entry?.file_name().to_str().and_then(position_of)));
                positions.filter_map(Result::transpose).collect()
            }
        })
    }

    fn read(&self, position: u64) -> Attempt<'_, Vec<u8>> {
        self.with(move |path| {
            let path = path.join(file_name(position));
            let mut bytes = Vec::new();
            if path.metadata().map(|file| file.is_file() && file.len() <= LARGEST_FILE)? {
                File::open(path)?.take(LARGEST_FILE).read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        })
    }

    /// A link gives a whole file its name in one step, and unlike a rename fails if the name is taken.
    fn create(&self, position: u64, text: String) -> Attempt<'_, bool> {
        self.with(move |path| {
            fs::create_dir_all(path)?;
            let draft = path.join(format!(".{:032x}.new", rand::random::<u128>()));
            let mut file = File::create_new(&draft)?;
            let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
            let linked = written.and_then(|()| fs::hard_link(&draft, path.join(file_name(position))));
            // A directory that only takes additions keeps the draft, which does no harm.
            let _ = fs::remove_file(&draft);
            match linked {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
                // Windows cannot open a directory as a file, and journals its entries anyway.
                linked => {
                    linked.and_then(|()| if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }).map(|()| true)
                }
            }
        })
    }
}
