//! The ways in which people copy a ledger without `backup`, and come to run the copy.

use crate::{disk::SimulatedDisk, world::Env};

#[derive(Clone, Copy, Debug)]
pub enum Copying {
    /// `cp -r`, `rsync` or `tar`, into another directory.
    Elsewhere,
    /// `cp -a` there and back again, over the original files.
    Back,
    /// A snapshot of the volume, mounted beside it.
    SnapshotMounted,
    /// A snapshot of the volume, from which the machine starts.
    SnapshotBooted,
}

impl Copying {
    pub const ALL: [Self; 4] = [Self::Elsewhere, Self::Back, Self::SnapshotMounted, Self::SnapshotBooted];

    /// Puts `copy`, which is an earlier state of `disk`, in its place.
    pub fn bring_back(self, mut copy: SimulatedDisk, disk: &mut SimulatedDisk, env: &mut Env) {
        copy.carry_on_from(disk);
        match self {
            Self::Elsewhere => {
                env.count("copy: into another directory");
                copy.copy_into(&SimulatedDisk::default());
            }
            Self::Back => {
                env.count("copy: back over the original");
                copy.copy_into(disk);
            }
            Self::SnapshotMounted => {
                env.count("copy: a snapshot on another device");
                copy.forget_unsynced(env);
                copy.device += 1;
            }
            Self::SnapshotBooted => {
                env.count("copy: a snapshot in another boot");
                copy.lose_power(env);
            }
        }
        *disk = copy;
    }
}
