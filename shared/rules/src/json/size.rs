//! Bounds the memory of a parsed document. Each member that a rule reaches costs about 200 bytes.

/// A value that is nested deeper has no members or elements.
pub(super) const MAX_DEPTH: u8 = 128;

pub(super) const MAX_MEMBER_COUNT: usize = 200_000;

/// `"":0,` is the shortest member.
const MIN_MEMBER_BYTES: usize = 5;

/// An open object or array, with the number of members found in it so far.
struct Container {
    is_array: bool,
    member_count: usize,
}

/// Whether more than [`MAX_MEMBER_COUNT`] object members of `document` can be in memory at once.
/// `FOR` holds one element at a time, so an array counts as its largest element.
pub(super) fn has_too_many_members(document: &str) -> bool {
    if document.len() <= MAX_MEMBER_COUNT * MIN_MEMBER_BYTES {
        return false;
    }
    let mut containers: Vec<Container> = Vec::new();
    // Values below `MAX_DEPTH` are never parsed, so they need no entry in `containers`.
    let mut excess_depth = 0_usize;
    let mut bytes = document.bytes();
    while let Some(byte) = bytes.next() {
        let added_count = match byte {
            b'"' => {
                skip_string(&mut bytes);
                continue;
            }
            b'{' | b'[' if containers.len() > usize::from(MAX_DEPTH) => {
                excess_depth += 1;
                continue;
            }
            b'{' | b'[' => {
                containers.push(Container { is_array: byte == b'[', member_count: 0 });
                continue;
            }
            b'}' | b']' if excess_depth > 0 => {
                excess_depth -= 1;
                continue;
            }
            b'}' | b']' => containers.pop().map_or(0, |closed| closed.member_count),
            b':' => 1,
            _ => continue,
        };
        let Some(parent) = containers.last_mut() else { continue };
        parent.member_count =
            if parent.is_array { parent.member_count.max(added_count) } else { parent.member_count + added_count };
        if parent.member_count > MAX_MEMBER_COUNT {
            return true;
        }
    }
    false
}

/// Advances `bytes` past the closing quote.
fn skip_string(bytes: &mut impl Iterator<Item = u8>) {
    while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(b'\\') {
        bytes.next();
    }
}
