//! References to secrets. Their values are read elsewhere, at run time.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::template::Template;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Secret {
    Env(String),
    /// Relative to the configuration file.
    File(PathBuf),
    Ssm(String),
    #[serde(untagged)]
    SecretsManager(Box<ManagedSecret>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ManagedSecret {
    /// A name or an ARN.
    #[serde(rename = "secrets_manager")]
    pub id: String,
    /// The field that holds the value, if the secret is a JSON object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Secret {
    /// The operator stores such a value, so headsync never copies, changes or deletes it.
    pub fn is_on_aws(&self) -> bool {
        matches!(self, Self::Ssm(_) | Self::SecretsManager(_))
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "{{ env = {name:?} }}"),
            Self::File(path) => write!(f, "{{ file = {path:?} }}"),
            Self::Ssm(name) => write!(f, "{{ ssm = {name:?} }}"),
            Self::SecretsManager(secret) => match &secret.key {
                Some(key) => write!(f, "{{ secrets_manager = {:?}, key = {key:?} }}", secret.id),
                None => write!(f, "{{ secrets_manager = {:?} }}", secret.id),
            },
        }
    }
}

/// The component that reads a secret. On AWS, the receiver's role can read only `Receiver` secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    Receiver,
    Worker,
    Admin,
}

/// An inline template or a reference to a secret, for values such as URLs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TemplateOrSecret {
    Plain(Template),
    Secret(Secret),
}

impl TemplateOrSecret {
    pub fn as_secret(&self) -> Option<&Secret> {
        match self {
            Self::Plain(_) => None,
            Self::Secret(secret) => Some(secret),
        }
    }

    /// Describes the template or the reference. The result is hashed, so it must not change between releases.
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Plain(template) => template.describe(),
            Self::Secret(secret) => secret.to_string(),
        }
    }

    pub fn as_template(&self) -> Option<&Template> {
        match self {
            Self::Plain(template) => Some(template),
            Self::Secret(_) => None,
        }
    }
}

const REFERENCE_SYNTAX: &str =
    r#"{ env = "NAME" }, { file = "path" }, { ssm = "/name" } or { secrets_manager = "name" }"#;

/// A type that can be deserialized from a secret reference. Hand-written because the errors of a derived
/// implementation would quote a secret that was pasted inline.
trait FromSecret: Sized {
    fn from_secret(secret: Secret) -> Self;

    fn from_text(_: &str) -> Result<Self, String> {
        Err(format!("a secret cannot be written inline: use {REFERENCE_SYNTAX}"))
    }

    fn from_list(_: Vec<Secret>) -> Option<Self> {
        None
    }
}

impl FromSecret for Secret {
    fn from_secret(secret: Secret) -> Self {
        secret
    }
}

impl FromSecret for TemplateOrSecret {
    fn from_secret(secret: Secret) -> Self {
        Self::Secret(secret)
    }

    fn from_text(text: &str) -> Result<Self, String> {
        text.to_owned().try_into().map(Self::Plain)
    }
}

impl FromSecret for Vec<Secret> {
    fn from_secret(secret: Secret) -> Self {
        vec![secret]
    }

    fn from_list(list: Vec<Secret>) -> Option<Self> {
        Some(list)
    }
}

struct SecretVisitor<T>(PhantomData<T>);

impl<'de, T: FromSecret> Visitor<'de> for SecretVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(REFERENCE_SYNTAX)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<T, A::Error> {
        let list = std::iter::from_fn(|| seq.next_element().transpose()).collect::<Result<_, _>>()?;
        T::from_list(list).ok_or_else(|| A::Error::custom(format!("expected one of {REFERENCE_SYNTAX}, not a list")))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct SecretTable {
            env: Option<String>,
            file: Option<PathBuf>,
            ssm: Option<String>,
            secrets_manager: Option<String>,
            key: Option<String>,
        }

        let is_variable_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let table = SecretTable::deserialize(MapAccessDeserializer::new(map))?;
        if table.key.is_some() && table.secrets_manager.is_none() {
            return Err(A::Error::custom("`key` selects a field of a `secrets_manager` secret only"));
        }
        match (table.env, table.file, table.ssm, table.secrets_manager) {
            (Some(name), None, None, None) if is_variable_name(&name) => Ok(Secret::Env(name)),
            (Some(_), None, None, None) => {
                Err(A::Error::custom("`env` must be an environment variable name: letters, digits and `_`"))
            }
            (None, Some(path), None, None) => Ok(Secret::File(path)),
            (None, None, Some(name), None) => Ok(Secret::Ssm(name)),
            (None, None, None, Some(id)) => Ok(Secret::SecretsManager(Box::new(ManagedSecret { id, key: table.key }))),
            _ => Err(A::Error::custom(format!("a secret must be exactly one of {REFERENCE_SYNTAX}"))),
        }
        .map(T::from_secret)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor(PhantomData))
    }
}

impl<'de> Deserialize<'de> for TemplateOrSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor(PhantomData))
    }
}

/// Accepts one secret, or a list of them for key rotation.
pub(crate) fn deserialize_secret_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Secret>, D::Error> {
    deserializer.deserialize_any(SecretVisitor(PhantomData))
}
