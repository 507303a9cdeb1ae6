//! Taint tracking: text that records which of its ranges the rules' author did not write.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trust {
    /// From the rules file or the environment.
    Trusted,
    /// From a payload, a header or a response. It must not be interpreted as URL or JSON syntax.
    Untrusted,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TrackedText<'a> {
    pub text: Cow<'a, str>,
    taint: Taint,
}

/// The untrusted part of a text.
#[derive(Clone, Debug, Default, PartialEq)]
enum Taint {
    #[default]
    None,
    All,
    Ranges(Vec<Range<usize>>),
}

impl<'a> TrackedText<'a> {
    pub fn new(text: impl Into<Cow<'a, str>>, trust: Trust) -> Self {
        let taint = match trust {
            Trust::Trusted => Taint::None,
            Trust::Untrusted => Taint::All,
        };
        Self { text: text.into(), taint }
    }

    pub fn to_borrowed(&self) -> TrackedText<'_> {
        TrackedText { text: Cow::Borrowed(&self.text), taint: self.taint.clone() }
    }

    pub fn into_owned(self) -> TrackedText<'static> {
        TrackedText { text: self.text.into_owned().into(), taint: self.taint }
    }

    /// Returns `Untrusted` if any range is.
    pub fn get_trust(&self) -> Trust {
        if self.taint == Taint::None { Trust::Trusted } else { Trust::Untrusted }
    }

    /// Counts the separate untrusted ranges. A range can use more memory than its text does.
    pub fn count_ranges(&self) -> usize {
        if let Taint::Ranges(ranges) = &self.taint { ranges.len() } else { 0 }
    }

    /// Splits the text into trusted and untrusted spans, in order.
    pub fn split_by_trust(&self) -> Vec<(&str, Trust)> {
        let Taint::Ranges(ranges) = &self.taint else { return vec![(&self.text, self.get_trust())] };
        let mut spans = Vec::new();
        let mut start = 0;
        for range in ranges {
            spans.push((&self.text[start..range.start], Trust::Trusted));
            spans.push((&self.text[range.clone()], Trust::Untrusted));
            start = range.end;
        }
        spans.push((&self.text[start..], Trust::Trusted));
        spans
    }

    /// Appends `part`, collapsing each run of whitespace into one space.
    pub fn push_collapsed(&mut self, part: &TrackedText) {
        let text = self.text.to_mut();
        for (span, trust) in part.split_by_trust() {
            let start = text.len();
            for (index, word) in span.split(|c: char| c.is_ascii_whitespace() || c == '\x0b').enumerate() {
                if index > 0 && !text.ends_with(' ') {
                    text.push(' ');
                }
                text.push_str(word);
            }
            if trust == Trust::Untrusted {
                let range = start..text.len();
                match &mut self.taint {
                    Taint::Ranges(ranges) => ranges.push(range),
                    taint => *taint = Taint::Ranges(vec![range]),
                }
            }
        }
    }
}
