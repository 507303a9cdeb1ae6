//! A repo's newest tags in the batch query.

use headsync_model::Sha;
use headsync_source::{Tag, TagList};
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;

pub(super) const ALIAS: &str = "tags";

/// Peels two levels of annotated tags, since a fragment cannot be recursive.
pub(super) const FRAGMENT: &str = " fragment Tags on RefConnection { pageInfo { hasNextPage } nodes { name target { \
    __typename oid ... on Tag { target { __typename oid ... on Tag { target { __typename oid } } } } } } }";

#[derive(Deserialize)]
struct TagRef {
    name: String,
    target: GitObject,
}

#[derive(Deserialize)]
struct GitObject {
    #[serde(rename = "__typename")]
    kind: String,
    oid: Sha,
    /// The object that an annotated tag points to.
    target: Option<Box<GitObject>>,
}

/// `None` if a part of `connection` is missing.
pub(super) fn parse_tags(connection: Value) -> Option<TagList> {
    let connection: Connection<TagRef> = serde_json::from_value(connection).ok()?;
    let mut list = TagList { tags: Vec::new(), is_complete: !connection.has_next_page() };
    for TagRef { name, target: mut object } in connection.into_nodes()? {
        while let Some(target) = object.target {
            object = *target;
        }
        match object.kind.as_str() {
            "Commit" => list.tags.push(Tag { name, commit: object.oid }),
            "Tag" => list.is_complete = false,
            _ => {}
        }
    }
    Some(list)
}
