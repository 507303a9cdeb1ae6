//! Gives the variants of enums schemas of their own.

use utoipa::openapi::{Components, Ref, RefOr, Schema};

/// Moves each `oneOf` variant that has a title or an `allOf` into a component. Client generators such as
/// openapi-python-client fail on an inline variant that refers to a schema which they have not processed yet.
pub(super) fn extract_variants(components: &mut Components) {
    let mut extracted = Vec::new();
    for (name, schema) in &mut components.schemas {
        let RefOr::T(Schema::OneOf(variants)) = schema else { continue };
        for (index, variant) in variants.items.iter_mut().enumerate() {
            let variant_name = match variant {
                RefOr::T(Schema::Object(object)) => object.title.clone(),
                RefOr::T(Schema::AllOf(_)) => Some(format!("{name}Variant{index}")),
                _ => None,
            };
            if let Some(variant_name) = variant_name {
                let reference = RefOr::Ref(Ref::from_schema_name(&variant_name));
                extracted.push((variant_name, std::mem::replace(variant, reference)));
            }
        }
    }
    components.schemas.extend(extracted);
}
