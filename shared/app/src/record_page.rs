//! Pages through the records of one partition of the primary index.

use headsync_model::{Key, KeyRange};
use headsync_storage::{Error, Record, RecordStore, Stored};

use crate::page::Page;

/// The cursor is a sort key. `limit` must not be zero.
pub(crate) async fn read_page<T: Record>(
    records: &RecordStore,
    range: KeyRange,
    after: Option<&str>,
    limit: usize,
) -> Result<Page<Stored<T>>, Error> {
    let range = match after {
        None => range,
        Some(after) if Key::is_valid_part(after) => range.with_start_after(after),
        Some(_) => return Err(Error::InvalidRequest("`after` is not a cursor from this API".into())),
    };
    let mut items = records.list::<T>(&range.with_limit(limit + 1)).await?;
    let next = (items.len() > limit).then(|| items[limit - 1].key.sort.clone());
    items.truncate(limit);
    Ok(Page { items, next })
}
