//! The store on DynamoDB.

mod attribute;
mod item;
mod store;
mod table;

pub use store::DynamoStore;
