//! The only source of chance in a run.

use std::ops::Range;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn within(&mut self, range: Range<u64>) -> u64 {
        self.0.random_range(range)
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.within(0..100) < chance
    }

    /// A number below `2^bits`, with every order of magnitude as likely as any other.
    pub fn spread(&mut self, bits: u64) -> u64 {
        let bits = self.within(0..bits) + 1;
        self.within(0..1 << bits)
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items = Vec::from_iter(items);
        (!items.is_empty()).then(|| items.swap_remove(self.0.random_range(0..items.len())))
    }

    pub fn one_of<T, const N: usize>(&mut self, items: [T; N]) -> T {
        self.pick(items).expect("there is something to choose from")
    }

    /// Letters that occur nowhere else, so that wherever they turn up, it is known where they came from.
    pub fn word(&mut self) -> String {
        (0..14).map(|_| char::from(self.0.random_range(b'a'..=b'z'))).collect()
    }
}
