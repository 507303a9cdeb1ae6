//! Compares the published schema of a site with the configuration parser.

use std::collections::BTreeSet;

use headsync_config::Site;
use serde_json::{Map, Value, json};

/// Places a value at one position of an otherwise valid site.
type EmbedFn<'a> = &'a dyn Fn(Value) -> Value;

/// An object schema, a valid instance with only its required keys, and its position in a site.
struct ObjectCase<'a> {
    schema: &'a Value,
    minimal: Map<String, Value>,
    embed: EmbedFn<'a>,
}

impl ObjectCase<'_> {
    fn get_properties(&self) -> &Map<String, Value> {
        self.schema["properties"].as_object().unwrap()
    }

    fn embed_with(&self, key: &str, value: Value) -> Value {
        let mut object = self.minimal.clone();
        object.insert(key.into(), value);
        (self.embed)(object.into())
    }
}

struct Schemas(Value);

impl Schemas {
    fn load() -> Self {
        let mut document: Value = serde_json::from_str(crate::get_openapi_document()).unwrap();
        let mut schemas = document["components"]["schemas"].take();
        // The route takes `name` from the URL, and removes `secrets` before it parses the site.
        let site = &mut schemas["SiteDefinition"];
        site["properties"].as_object_mut().unwrap().remove("secrets").unwrap();
        site["required"].as_array_mut().unwrap().push("name".into());
        Self(schemas)
    }

    /// Follows references, and flattens `oneOf` without its `null` alternative.
    fn list_variants<'a>(&'a self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.list_variants(&self.0[reference.rsplit('/').next().unwrap()]);
        }
        match schema["oneOf"].as_array() {
            Some(variants) => variants.iter().flat_map(|variant| self.list_variants(variant)).collect(),
            None if schema["type"] == "null" => Vec::new(),
            None => vec![schema],
        }
    }

    /// At least one valid value for each variant of `schema`.
    fn list_samples(&self, schema: &Value) -> Vec<Value> {
        let mut samples = Vec::new();
        for variant in self.list_variants(schema) {
            if let Some(values) = variant["enum"].as_array().or(variant["examples"].as_array()) {
                samples.extend(values.iter().cloned());
            } else if variant["properties"].is_object() {
                samples.push(self.create_minimal_object(variant).into());
            } else if variant["items"]["examples"].is_array() {
                samples.push(variant["items"]["examples"].clone());
            } else if variant["additionalProperties"].is_object() {
                let values = self.list_samples(&variant["additionalProperties"]);
                samples.extend(values.into_iter().map(|value| json!({ "key": value })));
            } else if variant["type"] == "object" {
                samples.push(json!({ "key": "value" }));
            } else {
                samples.push(variant.get("default").unwrap_or_else(|| panic!("{variant} has no example")).clone());
            }
        }
        samples
    }

    fn create_minimal_object(&self, schema: &Value) -> Map<String, Value> {
        let required_keys = schema["required"].as_array().into_iter().flatten().map(|key| key.as_str().unwrap());
        required_keys.map(|key| (key.into(), self.list_samples(&schema["properties"][key]).remove(0))).collect()
    }

    fn visit_objects(&self, schema: &Value, embed: EmbedFn, visit: &mut dyn FnMut(&ObjectCase)) {
        for variant in self.list_variants(schema) {
            if variant["items"].is_object() {
                self.visit_objects(&variant["items"], &|item| embed(json!([item])), visit);
            } else if variant["properties"].is_object() {
                let case = ObjectCase { schema: variant, minimal: self.create_minimal_object(variant), embed };
                visit(&case);
                for (key, property) in case.get_properties() {
                    self.visit_objects(property, &|value| case.embed_with(key, value), visit);
                }
            }
        }
    }

    fn visit_site_objects(&self, mut visit: impl FnMut(&ObjectCase)) {
        let mut object_count = 0;
        self.visit_objects(&self.0["SiteDefinition"], &|site| site, &mut |case| {
            object_count += 1;
            visit(case);
        });
        assert!(object_count > 18, "only {object_count} objects were visited");
    }

    fn list_property_names(&self, schema: &Value) -> BTreeSet<String> {
        let variants = self.list_variants(schema);
        variants.iter().flat_map(|variant| variant["properties"].as_object().unwrap().keys().cloned()).collect()
    }
}

fn parse_site(site: Value) -> Result<Site, String> {
    Site::parse(&toml::to_string(&site).unwrap()).map_err(|error| error.to_string())
}

/// The names in serde's "unknown field `x`, expected one of `a`, `b`" and "unknown variant" errors.
fn list_expected_names(site: Value) -> BTreeSet<String> {
    let error = serde_json::from_value::<Site>(site).unwrap_err().to_string();
    assert!(error.starts_with("unknown "), "{error}");
    error.split('`').skip(3).step_by(2).map(String::from).collect()
}

#[test]
fn parser_accepts_every_property_and_variant_of_the_schema() {
    let schemas = Schemas::load();
    schemas.visit_site_objects(|case| {
        for (key, property) in case.get_properties() {
            for sample in schemas.list_samples(property) {
                let site = case.embed_with(key, sample);
                parse_site(site.clone()).unwrap_or_else(|error| panic!("{site}: {error}"));
            }
        }
    });
}

#[test]
fn parser_ignores_the_letter_case_of_every_keyword() {
    let schemas = Schemas::load();
    schemas.visit_site_objects(|case| {
        for (key, property) in case.get_properties() {
            let values = schemas.list_variants(property).into_iter().filter_map(|variant| variant["enum"].as_array());
            for keyword in values.flatten().filter_map(Value::as_str) {
                let parse_with = |text: String| parse_site(case.embed_with(key, text.into()));
                assert_eq!(parse_with(keyword.to_uppercase()), parse_with(keyword.into()), "{key}");
            }
        }
    });
}

#[test]
fn schema_has_every_key_that_the_parser_accepts_and_no_other() {
    let schemas = Schemas::load();
    let secret_keys = schemas.list_property_names(&schemas.0["SecretReference"]);
    schemas.visit_site_objects(|case| {
        assert_eq!(case.schema["additionalProperties"], false, "{}", case.schema);
        let mut keys = schemas.list_property_names(case.schema);
        if keys.is_subset(&secret_keys) {
            keys = secret_keys.clone();
        }
        // serde consumes the tag of an enum before it lists a variant's fields.
        keys.retain(|key| !is_tag(&case.schema["properties"][key]));
        assert_eq!(list_expected_names(case.embed_with("unknown_key", 1.into())), keys);
    });
}

fn is_tag(property: &Value) -> bool {
    property["enum"].as_array().is_some_and(|values| values.len() == 1)
}

#[test]
fn schema_has_every_variant_that_the_parser_accepts() {
    let schemas = Schemas::load();
    let cases = [
        ("Target", "/kind", json!({ "target": { "kind": "unknown" } })),
        ("Confirmation", "/by", json!({ "confirm": { "by": "unknown" } })),
        ("FirstSight", "", json!({ "first_sight": "unknown" })),
        ("ReportForm", "", json!({ "report": { "as": "unknown" } })),
    ];
    // Aliases differ from their variant only in `-` and `_`.
    let normalize = |name: &str| name.replace('-', "_");
    for (schema_name, tag_pointer, site) in cases {
        let samples = schemas.list_samples(&schemas.0[schema_name]);
        let tags = samples.iter().map(|sample| normalize(sample.pointer(tag_pointer).unwrap().as_str().unwrap()));
        let expected: BTreeSet<_> = list_expected_names(site).iter().map(|name| normalize(name)).collect();
        assert_eq!(tags.collect::<BTreeSet<_>>(), expected, "{schema_name}");
    }
}

#[test]
fn parser_rejects_an_object_without_a_required_key() {
    Schemas::load().visit_site_objects(|case| {
        for key in case.minimal.keys() {
            let mut object = case.minimal.clone();
            object.remove(key);
            let site = (case.embed)(object.into());
            assert!(parse_site(site.clone()).is_err(), "{site} is valid without `{key}`");
        }
    });
}

#[test]
fn defaults_in_the_schema_equal_those_of_the_parser() {
    Schemas::load().visit_site_objects(|case| {
        let implicit = parse_site((case.embed)(case.minimal.clone().into())).unwrap();
        for (key, property) in case.get_properties() {
            if let Some(default) = property.get("default") {
                assert_eq!(parse_site(case.embed_with(key, default.clone())).unwrap(), implicit, "{key}");
            }
        }
    });
}
