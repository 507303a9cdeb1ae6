//! Reads and writes rows of the `items` table.

use headsync_model::Key;
use headsync_storage::{AppendRequest, Inbox, Item, Version};
use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

/// Returns false, and writes nothing, if the receipt of `request` already exists.
pub(crate) fn append_event(connection: &Connection, request: AppendRequest) -> rusqlite::Result<bool> {
    let AppendRequest { key, version, event, initial_body, due_at, receipt } = request;
    if let Some(receipt) = receipt
        && !write_item(connection, &receipt, None)?
    {
        return Ok(false);
    }
    let mut upsert = connection.prepare_cached(
        "INSERT INTO items (pk, sk, version, body, generation, note_count, notes, due) VALUES (?1, ?2, ?3, ?4, 1, 1, ?5, ?6)
         ON CONFLICT DO UPDATE SET version = ?3, generation = generation + 1, due = coalesce(due, ?6),
             note_count = iif(note_count < ?7, note_count + 1, 1), notes = iif(note_count < ?7, notes || ?5, ?5)",
    )?;
    upsert.execute(params![
        key.partition,
        key.sort,
        version,
        initial_body,
        event + "\n",
        due_at.as_millisecond(),
        Inbox::CAPACITY as i64
    ])?;
    Ok(true)
}

/// Returns false, and writes nothing, unless the stored item has `expected_version`.
pub(crate) fn write_item(
    connection: &Connection,
    item: &Item,
    expected_version: Option<Version>,
) -> rusqlite::Result<bool> {
    let sql = match expected_version {
        None => {
            "INSERT INTO items SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11 WHERE ?12 IS NULL ON CONFLICT DO NOTHING"
        }
        Some(_) => {
            "UPDATE items SET version = ?3, body = ?4, generation = ?5, note_count = ?6, notes = ?7, due = ?8,
                 group_pk = ?9, group_sk = ?10, expires = ?11
             WHERE pk = ?1 AND sk = ?2 AND version = ?12"
        }
    };
    let Item { key, version, body, inbox, due_at, group_key, expires_at } = item;
    let events: String = inbox.events.iter().flat_map(|event| [event, "\n"]).collect();
    let row_count = connection.prepare_cached(sql)?.execute(params![
        key.partition,
        key.sort,
        version,
        body,
        inbox.generation.cast_signed(),
        inbox.events.len() as i64,
        events,
        due_at.map(Timestamp::as_millisecond),
        group_key.as_ref().map(|key| &key.partition),
        group_key.as_ref().map(|key| &key.sort),
        expires_at.map(Timestamp::as_millisecond),
        expected_version,
    ])?;
    Ok(row_count == 1)
}

/// The columns are in the order of `schema.sql`.
pub(crate) fn read_item(row: &Row) -> rusqlite::Result<Item> {
    let events = row.get::<_, String>(6)?.split_terminator('\n').map(str::to_owned).collect();
    let group_key = row.get::<_, Option<String>>(8)?.zip(row.get(9)?);
    Ok(Item {
        key: Key { partition: row.get(0)?, sort: row.get(1)? },
        version: row.get(2)?,
        body: read_body(row, 3)?,
        inbox: Inbox { generation: row.get::<_, i64>(4)?.cast_unsigned(), events },
        due_at: read_time(row, 7)?,
        group_key: group_key.map(|(partition, sort)| Key { partition, sort }),
        expires_at: read_time(row, 10)?,
    })
}

/// The columns are `pk`, `sk` and `due`.
pub(crate) fn read_due_entry(row: &Row) -> rusqlite::Result<(Timestamp, Key)> {
    Ok((read_time(row, 2)?.unwrap_or_default(), Key { partition: row.get(0)?, sort: row.get(1)? }))
}

/// A corrupt body must fail only the decoding of its own record, and not the query that read it.
fn read_body(row: &Row, column: usize) -> rusqlite::Result<String> {
    let body = str::from_utf8(row.get_ref(column)?.as_bytes()?);
    Ok(body.map_or_else(|error| error.to_string(), str::to_owned))
}

fn read_time(row: &Row, column: usize) -> rusqlite::Result<Option<Timestamp>> {
    let convert_millis = |millis| {
        Timestamp::from_millisecond(millis).map_err(|_| rusqlite::Error::IntegralValueOutOfRange(column, millis))
    };
    row.get::<_, Option<i64>>(column)?.map(convert_millis).transpose()
}
