//! Compaction in SQL. An erased conversation's rows never change again, so none of it takes the commit lock.

use super::connection::SqlConnection;
use crate::{
    error::Result,
    store::{Row, Table},
};

pub(super) fn cut_down(sql: &SqlConnection, stubs: &[Row], streams: &[u64]) -> Result<()> {
    let (positions, stubs): (Vec<_>, Vec<_>) = stubs.iter().cloned().unzip();
    let keys = |after: u64| Vec::from_iter(streams.iter().map(|stream| (stream + after).to_be_bytes().to_vec()));
    let statement = "WITH dropped AS (DELETE FROM contents USING unnest($3::bytea[], $4::bytea[]) AS it (first, next)
            WHERE key >= first AND key < next)
        UPDATE records SET value = stub FROM unnest($1::bytea[], $2::bytea[]) AS it (at, stub) WHERE key = at";
    sql.query(statement, &[&positions, &stubs, &keys(0), &keys(1)]).map(drop)
}

/// A plain VACUUM would keep the space for the table. This one writes it afresh, and locks it meanwhile.
pub(super) fn shrink(sql: &SqlConnection, schema: &str, table: Table) -> Result<()> {
    sql.run_alone(&format!("VACUUM FULL \"{schema}\".{}", table.name()))
}

pub(super) fn size(sql: &SqlConnection) -> Result<u64> {
    let names = Vec::from(Table::ALL.map(|table| table.name())).join(" ");
    let select = "SELECT sum(pg_total_relation_size(name::regclass))::bigint
        FROM unnest(string_to_array($1::text, ' ')) AS name";
    Ok(sql.value(select, &[&names.as_str()])?.map_or(0, i64::cast_unsigned))
}
