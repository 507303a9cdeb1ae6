//! The first page of a GraphQL list.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Connection<T> {
    page_info: PageInfo,
    nodes: Option<Vec<Option<T>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
}

impl<T> Connection<T> {
    pub fn has_next_page(&self) -> bool {
        self.page_info.has_next_page
    }

    /// `None` if a node is null.
    pub fn into_nodes(self) -> Option<Vec<T>> {
        self.nodes?.into_iter().collect()
    }

    /// `None` if there is another page, or if a node is null.
    pub fn into_complete_list(self) -> Option<Vec<T>> {
        if self.has_next_page() { None } else { self.into_nodes() }
    }
}
