//! A map of bounded size, for what can be found again or asked for again.

use std::collections::HashMap;

/// How many entries each half holds.
const MOST: usize = 50_000;

/// Forgets what has not been used for longest.
pub struct Recent<T> {
    newer: HashMap<blake3::Hash, T>,
    older: HashMap<blake3::Hash, T>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { newer: HashMap::new(), older: HashMap::new() }
    }
}

impl<T: Clone> Recent<T> {
    pub fn insert(&mut self, key: &[&str], value: T) {
        if self.newer.len() >= MOST {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(hash_fields(key), value);
    }

    pub fn get(&mut self, key: &[&str]) -> Option<T> {
        let hash = hash_fields(key);
        self.newer.get(&hash).cloned().or_else(|| {
            let value = self.older.remove(&hash)?;
            self.insert(key, value.clone());
            Some(value)
        })
    }
}

/// No two lists of fields share a hash, wherever one field ends and the next begins.
pub fn hash_fields(fields: &[&str]) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for field in fields {
        hasher.update(&(field.len() as u64).to_be_bytes()).update(field.as_bytes());
    }
    hasher.finalize()
}
