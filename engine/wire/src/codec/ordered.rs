//! Writes a JSON object field by field, with no copy of its values. A `Value` would sort the fields.

use serde::{Serialize, Serializer};

#[derive(Serialize)]
pub(super) struct Ordered<Earlier, Last> {
    #[serde(flatten)]
    earlier: Earlier,
    #[serde(flatten)]
    last: Last,
}

/// Fields of one type. Those that are None are left out.
pub(super) struct Optional<V, const N: usize>(pub [(&'static str, Option<V>); N]);

/// An object with no fields yet.
pub(super) fn object() -> Ordered<(), ()> {
    Ordered { earlier: (), last: () }
}

impl<Earlier, Last> Ordered<Earlier, Last> {
    pub fn with<V>(self, name: &'static str, value: V) -> Ordered<Self, Optional<V, 1>> {
        self.with_some(name, Some(value))
    }

    pub fn with_some<V>(self, name: &'static str, value: Option<V>) -> Ordered<Self, Optional<V, 1>> {
        self.with_all(Optional([(name, value)]))
    }

    pub fn with_all<Fields>(self, fields: Fields) -> Ordered<Self, Fields> {
        Ordered { earlier: self, last: fields }
    }
}

impl<V: Serialize, const N: usize> Serialize for Optional<V, N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))))
    }
}
