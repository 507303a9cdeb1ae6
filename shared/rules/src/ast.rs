//! The syntax tree of a rules file.

use std::collections::{BTreeMap, BTreeSet};

use regex_lite::Regex;

use crate::effect::Method;
use crate::json::JsonType;
use crate::retention::Retention;

/// The queue that consists of a file's top-level clauses.
pub const DEFAULT_QUEUE: &str = "default";

#[derive(Debug)]
pub(crate) struct Program {
    pub top_level: Sequence,
    pub queues: BTreeMap<String, Queue>,
    /// The environment variables that any text refers to.
    pub variable_names: BTreeSet<String>,
}

#[derive(Debug)]
pub(crate) struct Queue {
    pub retention: Option<Retention>,
    pub body: Sequence,
}

#[derive(Debug, Default)]
pub(crate) struct Sequence {
    pub entries: Vec<Entry>,
    pub procedures: BTreeMap<String, Sequence>,
    /// A sequence of two or more entries, declarations included, deletes its locals when it ends.
    pub is_scope: bool,
}

#[derive(Debug)]
pub(crate) enum Entry {
    Clause(Vec<Directive>),
    Otherwise(Directive),
}

#[derive(Debug)]
pub(crate) struct Directive {
    pub line: usize,
    pub kind: DirectiveKind,
}

#[derive(Debug)]
pub(crate) enum DirectiveKind {
    Predicate {
        is_negated: bool,
        test: Predicate,
    },
    Block(Sequence),
    Or {
        is_negated: bool,
        alternatives: Vec<Directive>,
    },
    Case {
        arms: Vec<CaseArm>,
        otherwise: Option<Vec<Directive>>,
    },
    Drop,
    Dry,
    Exit,
    Reenter {
        is_copy: bool,
    },
    Call(String),
    Enqueue(String),
    Secret(Text),
    Log {
        text: Text,
        chained_action: Option<Box<Directive>>,
    },
    SetHeader(String, Text),
    Set {
        path: Path,
        value_type: Option<JsonType>,
        text: Text,
    },
    /// Iterates over an object's members if `key_name` is set, and otherwise over an array's elements.
    For {
        key_name: Option<String>,
        item_name: String,
        path: Path,
        body: Sequence,
    },
    Http(Box<HttpAction>),
    Debounce(Text),
    Trigger {
        site: Text,
        id: Option<Text>,
    },
}

#[derive(Debug)]
pub(crate) struct CaseArm {
    pub condition: Vec<Directive>,
    pub body: Vec<Directive>,
}

#[derive(Debug)]
pub(crate) enum Predicate {
    True,
    Null(Text),
    Is(Path, JsonType),
    Compare(Subject, Operator, Text),
    Matches(Subject, Regex),
}

#[derive(Debug)]
pub(crate) enum Subject {
    Header(String),
    Path(Path),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    Equals,
    Contains,
    StartsWith,
    EndsWith,
}

#[derive(Debug)]
pub(crate) struct Path {
    pub root: PathRoot,
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PathRoot {
    Payload,
    Global,
    Local,
}

#[derive(Debug)]
pub(crate) struct HttpAction {
    pub method: Method,
    pub url: Text,
    /// The request starts from the webhook's headers and payload.
    pub is_copy: bool,
    /// `INTO`
    pub response_path: Option<Path>,
    /// `WITH`
    pub request_block: Option<Sequence>,
}

#[derive(Debug)]
pub(crate) struct Text(pub Vec<TextPart>);

#[derive(Debug)]
pub(crate) enum TextPart {
    Literal(String),
    Env(String),
    Macro { name: String, keys: Vec<String> },
}
