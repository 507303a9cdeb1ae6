//! Parses the recursive constructs: sequences, clauses, declarations and actions.

use std::collections::BTreeMap;
use std::ops::Range;

use strum::{AsRefStr, VariantArray};

use crate::ast::{
    CaseArm, DEFAULT_QUEUE, Directive, DirectiveKind, Entry, HttpAction, Path, PathRoot, Program, Queue, Sequence,
    Subject, Text, TextPart,
};
use crate::effect::Method;
use crate::parse::cursor::{Cursor, Strictness};
use crate::parse::error::ParseResult;
use crate::parse::path::{parse_path_word, parse_subject, parse_type_name};
use crate::parse::queue::{parse_queue_name, parse_retention};
use crate::parse::term::TermParser;

const MAX_NESTING_DEPTH: usize = 64;
const MAX_SOURCE_BYTES: usize = 4 << 20;

/// These keywords end a clause, as a blank line does.
const CLAUSE_TERMINATORS: [&str; 7] = ["otherwise", "PROCEDURE", "QUEUE", "WHEN", "THEN", "ELSE", "ESAC"];

/// The keywords that start an action, other than the HTTP methods.
#[derive(Clone, Copy, AsRefStr, VariantArray)]
#[strum(serialize_all = "UPPERCASE")]
enum ActionKeyword {
    Drop,
    Dry,
    Exit,
    Reenter,
    Call,
    Enqueue,
    Secret,
    Log,
    Set,
    For,
    Debounce,
    Trigger,
}

pub(crate) fn normalize_source(source: &str) -> String {
    source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace('\t', " ")
}

pub(crate) fn parse_program(source: &str, strictness: Strictness) -> ParseResult<Program> {
    if source.len() > MAX_SOURCE_BYTES {
        return Cursor::new("", strictness).fail(&format!("a file of at most {} MiB", MAX_SOURCE_BYTES >> 20));
    }
    let source = normalize_source(source);
    let cursor = Cursor::new(&source, strictness);
    let mut parser = Parser { cursor, terms: TermParser::default(), depth: 0, queues: BTreeMap::new() };
    let top_level = parser.parse_nonempty_sequence()?;
    if !parser.cursor.is_at_file_end() {
        return parser.cursor.fail("a rule: this `}` has no matching `{`");
    }
    Ok(Program { top_level, queues: parser.queues, variable_names: parser.terms.variable_names })
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    terms: TermParser,
    depth: usize,
    queues: BTreeMap<String, Queue>,
}

impl Parser<'_> {
    fn parse_nonempty_sequence(&mut self) -> ParseResult<Sequence> {
        self.cursor.skip_blank_lines();
        if self.is_at_sequence_end() { self.cursor.fail("a rule") } else { self.parse_sequence() }
    }

    fn is_at_sequence_end(&self) -> bool {
        self.cursor.is_at_file_end() || self.cursor.rest.starts_with('}')
    }

    fn parse_sequence(&mut self) -> ParseResult<Sequence> {
        let mut sequence = Sequence::default();
        let mut entry_count = 0;
        loop {
            self.cursor.skip_blank_lines();
            if self.is_at_sequence_end() {
                sequence.is_scope = entry_count > 1;
                return Ok(sequence);
            }
            entry_count += 1;
            if self.cursor.consume_keyword("PROCEDURE") {
                let name = self.cursor.expect_word("the procedure's name")?;
                sequence.procedures.insert(name.into(), self.parse_braced(Self::parse_sequence)?);
            } else if self.cursor.is_at_keyword("QUEUE") {
                self.parse_queue(!sequence.entries.is_empty())?;
            } else if self.depth == 0 && self.queues.contains_key(DEFAULT_QUEUE) {
                return self
                    .cursor
                    .fail("a declaration: a file that declares QUEUE default cannot have top-level clauses");
            } else if self.cursor.consume_keyword("otherwise") {
                sequence.entries.push(Entry::Otherwise(self.parse_directive()?));
                self.cursor.skip_to_token();
                if !self.cursor.rest.is_empty() && !self.cursor.rest.starts_with('}') {
                    return self.cursor.fail("a blank line: `otherwise` takes one directive, so put several in braces");
                }
            } else {
                sequence.entries.push(Entry::Clause(self.parse_clause()?));
            }
        }
    }

    fn parse_braced<T>(&mut self, parse_content: impl FnOnce(&mut Self) -> ParseResult<T>) -> ParseResult<T> {
        self.cursor.expect_token("`{`")?;
        if !self.cursor.consume_symbol("{") {
            return self.cursor.fail("`{`");
        }
        let result = self.parse_nested(parse_content)?;
        if self.cursor.consume_symbol("}") { Ok(result) } else { self.cursor.fail("`}`") }
    }

    fn parse_nested<T>(&mut self, parse_content: impl FnOnce(&mut Self) -> ParseResult<T>) -> ParseResult<T> {
        if self.depth >= MAX_NESTING_DEPTH {
            return self.cursor.fail(&format!("at most {MAX_NESTING_DEPTH} levels of nesting"));
        }
        self.depth += 1;
        let result = parse_content(self);
        self.depth -= 1;
        result
    }

    fn parse_clause(&mut self) -> ParseResult<Vec<Directive>> {
        let mut directives = vec![self.parse_directive()?];
        loop {
            self.cursor.skip_to_token();
            if self.cursor.rest.is_empty()
                || self.cursor.rest.starts_with('}')
                || CLAUSE_TERMINATORS.iter().any(|keyword| self.cursor.is_at_keyword(keyword))
            {
                return Ok(directives);
            }
            directives.push(self.parse_directive()?);
        }
    }

    fn parse_directive(&mut self) -> ParseResult<Directive> {
        self.cursor.expect_token("a test or an action")?;
        let line = self.cursor.get_line_number();
        let is_negated = self.cursor.is_at_keyword("nor");
        let kind = if self.cursor.rest.starts_with('{') {
            DirectiveKind::Block(self.parse_braced(Self::parse_nonempty_sequence)?)
        } else if self.cursor.consume_keyword("or") || self.cursor.consume_keyword("nor") {
            DirectiveKind::Or { is_negated, alternatives: self.parse_braced(Self::parse_clause)? }
        } else if self.cursor.consume_keyword("CASE") {
            self.parse_nested(Self::parse_case)?
        } else if let Some(action) = self.parse_action()? {
            action
        } else {
            self.terms.parse_test(&mut self.cursor)?
        };
        Ok(Directive { line, kind })
    }

    fn parse_case(&mut self) -> ParseResult<DirectiveKind> {
        let mut arms = Vec::new();
        while arms.is_empty() || self.cursor.is_at_keyword("WHEN") {
            self.cursor.expect_keyword("WHEN")?;
            let condition = self.parse_clause()?;
            self.cursor.expect_keyword("THEN")?;
            arms.push(CaseArm { condition, body: self.parse_clause()? });
        }
        let otherwise = if self.cursor.consume_keyword("ELSE") { Some(self.parse_clause()?) } else { None };
        self.cursor.expect_keyword("ESAC")?;
        Ok(DirectiveKind::Case { arms, otherwise })
    }

    fn parse_queue(&mut self, has_clauses: bool) -> ParseResult<()> {
        if self.depth > 0 {
            return self.cursor.fail("a rule: a QUEUE is declared at the top level only");
        }
        self.cursor.expect_keyword("QUEUE")?;
        let name = parse_queue_name(&mut self.cursor)?;
        if name == DEFAULT_QUEUE && has_clauses {
            return self.cursor.fail_at(name, "another name: the top-level clauses are the queue `default`");
        }
        self.cursor.skip_to_token();
        let retention =
            if self.cursor.consume_keyword("RETENTION") { Some(parse_retention(&mut self.cursor)?) } else { None };
        let body = self.parse_braced(Self::parse_sequence)?;
        self.queues.insert(name.into(), Queue { retention, body });
        Ok(())
    }

    /// Returns `None` if the next token does not start an action.
    fn parse_action(&mut self) -> ParseResult<Option<DirectiveKind>> {
        if let Some(method) = Method::VARIANTS.iter().find(|method| self.cursor.consume_keyword(method.as_str())) {
            return self.parse_http_action(*method).map(Some);
        }
        let keyword = ActionKeyword::VARIANTS.iter().find(|keyword| self.cursor.consume_keyword(keyword.as_ref()));
        let Some(keyword) = keyword else { return Ok(None) };
        let kind = match keyword {
            ActionKeyword::Drop => DirectiveKind::Drop,
            ActionKeyword::Dry => DirectiveKind::Dry,
            ActionKeyword::Exit => DirectiveKind::Exit,
            ActionKeyword::Reenter => DirectiveKind::Reenter { is_copy: self.cursor.consume_keyword("COPY") },
            ActionKeyword::Call => DirectiveKind::Call(self.cursor.expect_word("a procedure's name")?.into()),
            ActionKeyword::Enqueue => DirectiveKind::Enqueue(self.cursor.expect_word("a queue's name")?.into()),
            ActionKeyword::Secret => DirectiveKind::Secret(self.parse_text_line()?),
            ActionKeyword::Log => self.parse_log()?,
            ActionKeyword::Set => self.parse_set()?,
            ActionKeyword::For => self.parse_for()?,
            ActionKeyword::Debounce => DirectiveKind::Debounce(self.parse_text_word("a URL, or a destination's name")?),
            ActionKeyword::Trigger => {
                let site = self.parse_text_word("a site's name")?;
                DirectiveKind::Trigger {
                    site,
                    id: if self.cursor.is_at_line_end() { None } else { Some(self.parse_text_line()?) },
                }
            }
        };
        match kind {
            DirectiveKind::Drop | DirectiveKind::Exit | DirectiveKind::Enqueue(_) => {
                self.cursor.expect_comment_or_line_end()?
            }
            DirectiveKind::Reenter { is_copy: false } | DirectiveKind::Debounce(_) => self.cursor.expect_line_end()?,
            _ => {}
        }
        Ok(Some(kind))
    }

    fn parse_log(&mut self) -> ParseResult<DirectiveKind> {
        self.cursor.expect_token("text")?;
        let Some(operator) = find_chain_operator(self.cursor.rest) else {
            return Ok(DirectiveKind::Log { text: self.parse_text_line()?, chained_action: None });
        };
        let message = self.cursor.take_bytes(operator.start).trim_end();
        let mut text = self.terms.parse_text(&self.cursor, message)?;
        self.cursor.take_bytes(operator.len());
        self.cursor.expect_token("an action")?;
        text.0.push(TextPart::Literal(" ".into()));
        text.0.extend(self.terms.parse_text(&self.cursor, self.cursor.rest)?.0);

        let line = self.cursor.get_line_number();
        let Some(kind) = self.parse_nested(Self::parse_action)? else { return self.cursor.fail("an action") };
        Ok(DirectiveKind::Log { text, chained_action: Some(Box::new(Directive { line, kind })) })
    }

    fn parse_set(&mut self) -> ParseResult<DirectiveKind> {
        self.cursor.expect_token("a header or a path")?;
        let path = match parse_subject(&mut self.cursor, "a header or a path")? {
            Subject::Header(name) => return Ok(DirectiveKind::SetHeader(name, self.parse_text_line()?)),
            Subject::Path(path) => path,
        };
        let value_type = match self.cursor.take_while(|c| c != ' ') {
            "" => None,
            name => Some(parse_type_name(&self.cursor, name, name)?),
        };
        Ok(DirectiveKind::Set { path, value_type, text: self.parse_text_line()? })
    }

    fn parse_for(&mut self) -> ParseResult<DirectiveKind> {
        let names = self.cursor.expect_word("a name")?;
        let (key_name, item_name) = match names.split_once(',') {
            Some((key_name, "")) => (Some(key_name.to_owned()), self.cursor.expect_word("a name")?),
            Some((key_name, item_name)) => (Some(key_name.to_owned()), item_name),
            None => (None, names),
        };
        self.cursor.expect_keyword("IN")?;
        self.cursor.expect_token("a path")?;
        let path = parse_path_word(&mut self.cursor)?;
        Ok(DirectiveKind::For {
            key_name,
            item_name: item_name.into(),
            path,
            body: self.parse_braced(Self::parse_nonempty_sequence)?,
        })
    }

    fn parse_http_action(&mut self, method: Method) -> ParseResult<DirectiveKind> {
        let is_copy = self.cursor.consume_keyword("COPY");
        let mut http = HttpAction {
            method,
            is_copy,
            url: self.parse_text_word("a URL")?,
            response_path: None,
            request_block: None,
        };
        while !self.cursor.is_at_line_end() {
            self.cursor.skip_spaces();
            if !http.is_copy && self.cursor.consume_keyword("COPY") {
                http.is_copy = true;
            } else if http.response_path.is_none() && self.cursor.consume_keyword("INTO") {
                http.response_path = Some(self.parse_response_path()?);
            } else if http.request_block.is_none() && self.cursor.consume_keyword("WITH") {
                http.request_block = Some(self.parse_braced(Self::parse_sequence)?);
            } else {
                return self.cursor.fail("INTO, WITH, COPY or the end of the line");
            }
        }
        Ok(DirectiveKind::Http(Box::new(http)))
    }

    /// Parses the operand of `INTO`.
    fn parse_response_path(&mut self) -> ParseResult<Path> {
        self.cursor.expect_token("a name")?;
        if self.cursor.rest.starts_with('%') {
            return parse_path_word(&mut self.cursor);
        }
        let key = self.cursor.expect_word("a name")?.trim_start_matches('$');
        Ok(Path { root: PathRoot::Payload, keys: vec![key.into()] })
    }

    fn parse_text_line(&mut self) -> ParseResult<Text> {
        self.terms.parse_text_line(&mut self.cursor)
    }

    fn parse_text_word(&mut self, expected: &str) -> ParseResult<Text> {
        self.terms.parse_text_word(&mut self.cursor, expected)
    }
}

/// Returns the byte range of the operator between a `LOG`'s text and its chained action:
/// `&&`, or `&` before an HTTP method.
fn find_chain_operator(line: &str) -> Option<Range<usize>> {
    let mut characters = line.char_indices();
    while let Some((index, character)) = characters.next() {
        let (before, rest) = line.split_at(index);
        if character == '\\' {
            characters.next();
        } else if rest.starts_with("&&") {
            return Some(index..index + 2);
        } else if before.ends_with(' ')
            && let Some(action) = rest.strip_prefix("& ")
            && let Some(keyword) = action.trim_start().split(' ').next()
            && Method::VARIANTS.iter().any(|method| keyword == method.as_str())
        {
            return Some(index..index + 1);
        }
    }
    None
}
