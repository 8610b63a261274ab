//! A statement's parameters. Each names its type, so a statement can be run without being prepared first.

use tokio_postgres::types::{ToSql, Type};

pub(super) type SqlParams<'a> = &'a [&'a dyn Param];

pub(super) type SqlCall = (String, Vec<Box<dyn Param>>);

pub(super) trait Param: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

macro_rules! params {
    ($($rust:ty => $sql:ident),*) => {
        $(impl Param for $rust {
            fn sql_type(&self) -> Type {
                Type::$sql
            }
        })*
    };
}

params!(
    bool => BOOL, i64 => INT8, f64 => FLOAT8, &str => TEXT, String => TEXT, &[u8] => BYTEA, Vec<u8> => BYTEA,
    Vec<Vec<u8>> => BYTEA_ARRAY, Vec<i64> => INT8_ARRAY
);

pub(super) fn typed<'a>(params: SqlParams<'a>) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    params.iter().map(|param| (*param as _, param.sql_type())).collect()
}

/// The parameters of a statement that is being put together.
#[derive(Default)]
pub(super) struct Bindings(Vec<Box<dyn Param>>);

impl Bindings {
    /// Gives what stands for it in the statement.
    pub fn add(&mut self, param: impl Param + 'static) -> String {
        self.0.push(Box::new(param));
        format!("${}", self.0.len())
    }

    pub fn params(&self) -> Vec<&dyn Param> {
        self.0.iter().map(Box::as_ref).collect()
    }

    pub fn call(self, sql: String) -> SqlCall {
        (sql, self.0)
    }
}
